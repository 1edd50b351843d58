import mujoco
import numpy as np
import pytest

import sweeprun
from sweeprun.robot.reading import Reading
from sweeprun.robot.snapshot import standalone_files
from sweeprun.study.search.maker import Maker
from tests.design.models import compiled
from tests.support import ROBOTS, TINY

PUP, DOG = ROBOTS / "pup.urdf", ROBOTS / "dog.xml"


def varied(path, what, factor):
    make = Maker(path, {what: [factor]}, None, Reading())
    return make(dict.fromkeys(make.space, factor))


def in_its_stance(model):
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    return data


def test_a_longer_link_is_longer_in_every_way_and_stands_on_the_ground():
    before, after = (compiled(varied(PUP, "length:*_thigh", factor)) for factor in (1, 1.5))
    old, new = (model.body("front_left_thigh") for model in (before, after))
    assert after.body("front_left_shin").pos == pytest.approx([0, 0, -0.3]) and new.ipos == pytest.approx(
        1.5 * old.ipos
    )
    assert after.geom_size[new.geomadr[0]] == pytest.approx([0.02, 0.015, 0.15])
    assert new.mass == pytest.approx(1.5 * old.mass) and new.inertia.max() > 3 * old.inertia.max()
    feet = in_its_stance(after).geom_xpos[after.geom_type == mujoco.mjtGeom.mjGEOM_SPHERE]
    assert feet[:, 2].min() == pytest.approx(0.022, abs=0.002)


def test_a_factor_of_one_is_the_file_itself():
    assert standalone_files(varied(DOG, "size", 1), "robot.xml") == {"robot.xml": DOG.read_bytes()}


@pytest.mark.parametrize(
    ("what", "field", "growth"),
    [
        ("mass:*", "body_mass", 2),
        ("size", "body_mass", 8),
        ("size", "body_inertia", 32),
        ("torque:*", "actuator_forcerange", 2),
        ("damping:*", "dof_damping", 2),
        ("stiffness:*", "actuator_gainprm", 2),
    ],
)
def test_each_kind_scales_its_own_numbers(what, field, growth):
    before, after = (np.sort(getattr(compiled(varied(DOG, what, factor)), field)) for factor in (1, 2))
    assert before.any() and after == pytest.approx(growth * before, rel=1e-4)


def test_a_pattern_that_matches_nothing_lists_the_names():
    with pytest.raises(sweeprun.UsageError, match=r"\*_calf.*front_left_shin"):
        varied(PUP, "length:*_calf", 2)


def test_a_loop_that_no_longer_closes_is_refused_by_name(tmp_path):
    (path := tmp_path / "loop.xml").write_text("""<mujoco><worldbody><body name="base"><freejoint/><geom size="0.1"/>
    <body name="a" pos="0.2 0 0"><joint name="a" axis="0 1 0"/><geom type="capsule" fromto="0 0 0 -0.2 0 -0.3" size="0.01"/></body>
    <body name="b" pos="-0.2 0 0"><joint axis="0 1 0"/><geom type="capsule" fromto="0 0 0 0.2 0 -0.3" size="0.01"/></body></body>
    </worldbody><equality><connect name="toe" body1="a" body2="b" anchor="-0.2 0 -0.3"/></equality>
    <actuator><motor joint="a" ctrlrange="-1 1"/></actuator></mujoco>""")  # noqa: E501
    assert "toe" in varied(path, "length:a", 1.5).defect and not varied(path, "size", 1.5).defect


def test_variants_are_files_with_their_parameters_as_tags(cli):
    cli("variants", PUP, "--vary", "length:*_shin=0.8,1.2", "--vary", "torque:*=1,2", "-o", "grid")
    cli("variants", PUP, "--vary", "mass:trunk=0.5:2", "--sample", 3, "-o", "some")
    grid, some = (cli.json("launch", each, "--dry-run", "--command", "true") for each in ("grid", "some"))
    assert [record["tags"] for record in grid] == [{"length_shin": a, "torque": b} for a in (0.8, 1.2) for b in (1, 2)]
    assert sorted(int(2 * record["tags"]["mass_trunk"]) for record in some) == [1, 2, 3]


def test_a_search_starts_from_the_file_and_picks_from_the_motors(tmp_path):
    vary = {"length:*_thigh": (0.8, 1.3), "motor:*": ["small", "large"], "ratio:*": (5, 9)}
    tiny = {**TINY, "ppo": {}, "env": "march", "steps": 512, "eval_episodes": 1, "final_seeds": 2, "allow": "vibrates"}
    judged = {"where": "length_thigh > 0.9", "rank_by": "length_thigh - mass"}
    found = sweeprun.search(PUP, vary=vary, motors=ROBOTS / "motors.toml", trials=2, out=tmp_path, **judged, **tiny)
    start, other = found.trials
    assert start.tags == {"length_thigh": 1, "motor": "medium", "ratio": 7} and start.metrics["mass"] == pytest.approx(
        9.4
    )
    assert other.metrics["mass"] != start.metrics["mass"] and other.metrics["electrical_energy"] > 0
    assert found.gain == pytest.approx(max(0, other.fitness - start.fitness))
