"""Templates and ranges as people write them, and the limits on them."""

import pytest

import sweeprun
from sweeprun import UsageError
from sweeprun.results.expression import Expression, NoValue
from sweeprun.robot.reading import Reading
from sweeprun.study.search import template
from sweeprun.study.search.maker import Maker
from sweeprun.study.search.space import Range, require_a_small_grid


@pytest.fixture
def rendered(tmp_path):
    def render(text, vary=None, **others):
        for name, content in {"t": text, **others}.items():
            (tmp_path / f"{name}.xml").write_text(content)
        make = Maker(tmp_path / "t.xml", vary or {"x": "2"}, None, Reading())
        return make({name: dimension.grid()[0] for name, dimension in make.space.items()}).xml

    return render


@pytest.mark.parametrize(
    ("text", "vary", "others", "expected"),
    [
        ("{{ x }} {{ y }}", {"x": "true,false", "y": "none,ball"}, {}, "true none"),
        ("{{ range }}", {"range": "3"}, {}, "3"),
        ("{% if x > 1 %}{% set x = 5 %}{% endif %}{{ x }}", None, {}, "5"),
        ("{% include 'le' + 'g.xml' %}", None, {"leg": "{{ x }}"}, "2"),
        ("{% macro m() %}{{ x }}!{% endmacro %}{% include 'leg.xml' %}", None, {"leg": "{{ m() }}"}, "2!"),
    ],
)
def test_valid_jinja_renders_as_mujoco_reads_it(rendered, text, vary, others, expected):
    assert rendered(text, vary, **others) == expected


@pytest.mark.parametrize(
    "text",
    [
        "{{ x + 9**(9**9) }}",
        "{{ 'a' * 10**9 * x }}",
        "{{ " + "(" * 300 + "x" + ")" * 300 + " }}",
        "{% for a in range(99999) %}{% for b in range(99999 - x) %}{% endfor %}{% endfor %}",
    ],
    ids=["power", "text", "brackets", "loops"],
)
def test_a_template_past_a_limit_is_refused(rendered, monkeypatch, text):
    monkeypatch.setattr(template, "_MOST_S", 0.2)
    with pytest.raises(UsageError, match=r"limit|deeper"):
        rendered(text)


@pytest.mark.parametrize("values", ["0,1:0,4", "0.1-0.4", "1..4"])
def test_a_range_in_another_style_is_not_taken_for_choices(rendered, values):
    with pytest.raises(UsageError, match="looks like a range"):
        rendered("{{ x }}", {"x": values})


def test_a_huge_grid_or_text_is_refused_and_a_root_of_many_steps_is_not():
    with pytest.raises(UsageError, match="48,828,125 points"):
        require_a_small_grid({str(n): Range(0.0, 1.0) for n in range(11)})
    with pytest.raises((UsageError, NoValue)):
        Expression("--rank-by", "'%9999999999d'%1").evaluate({}.get)
    assert Expression("--rank-by", "6000 / steps ** 0.5").evaluate({"steps": 9_000_000}.get) == 2


def test_a_sampler_that_has_converged_still_gets_its_trials(tmp_path):
    (path := tmp_path / "t.xml").write_text('{"eprewmean": {{ -abs(a - 2) - abs(b - 2) }}, "id": {{ 9 * a + b }}}')
    keywords = {"vary": {"a": (0, 5), "b": (0, 5)}, "command": "cp {xml} {dir}/score.json", "out": tmp_path / "runs"}
    assert len(sweeprun.search(path, sampler="cmaes", trials=30, jobs=1, **keywords).trials) == 30
