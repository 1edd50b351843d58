"""The docs' Python examples run, on tiny budgets, and their links lead somewhere."""

import re

import gymnasium
import numpy as np
import pytest

import sweeprun
from sweeprun.settings import Settings
from sweeprun.study.search import request
from tests.support import REPO, ROBOTS

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
# Its example is a source file, which tests/task/test_adding_a_task.py tries.
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
    for page in PAGES
    if page.name != "architecture.md"
}
REWARD = EXAMPLES["rewards.md"][0]
NO_SWEEPS = (REWARD, *EXAMPLES["parts.md"])  # tests/task/test_task_files.py trains the task of that page
SWEEPS = {page: own for page, examples in EXAMPLES.items() if (own := [e for e in examples if e not in NO_SWEEPS])}
# Robots that a page's examples must have trained, by output folder.
TRAINED = {
    "README.md": {"runs": {"dog", "strider2"}},
    "python.md": {
        "runs": {"crawler4", "crawler6", "strider2", "strider3", "child-7", "child-8"},
        "runs-ant": {"crawler4", "crawler6"},
    },
    "search.md": {"runs-gear": {"trial-000", "trial-001"}},
}


@pytest.mark.parametrize("page", sorted({*SWEEPS, *TRAINED}))
def test_the_examples_train_their_robots_and_print_real_values(page, tmp_path, monkeypatch, capsys):
    read_settings, read_count = Settings.__post_init__, request.parse_count

    def shrink(settings):
        small = {"steps": 128, "eval_episodes": 1, "ppo": {**settings.ppo, "n_steps": 64}}
        vars(settings).update(small, env_kwargs={**settings.env_kwargs, "max_episode_steps": 10})
        read_settings(settings)

    monkeypatch.setattr(Settings, "__post_init__", shrink)
    monkeypatch.setattr(request, "parse_count", lambda *given, **more: min(2, read_count(*given, **more)))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "robots").symlink_to(ROBOTS)
    names = {}
    for example in SWEEPS[page]:
        exec(example, names)
        printed = capsys.readouterr().out
        assert bool(printed.strip()) == ("print(" in example)
        assert not re.search(r"\b(None|nan)\b", printed)
    folders = {out.name: sweeprun.read_results(out) for out in tmp_path.glob("runs*")}
    assert folders
    for out, robots in TRAINED.get(page, {}).items():
        assert robots <= {record.name for record in folders[out] if record.status == "done"}
    for record in (record for records in folders.values() for record in records):
        assert record.status in ("done", "stopped"), record.reason
        assert None not in (record.eprewmean, record.eval_mean, record.fitness)


def test_the_reward_of_its_page_pays_for_the_distance_less_the_work(tmp_path):
    (tmp_path / "pay.py").write_text(REWARD)
    env = gymnasium.make("sweeprun/Walk-v0", xml_file=ROBOTS / "strider2.xml", reward=str(tmp_path / "pay.py"))
    env.reset(seed=0)
    steps = [env.step(np.full(env.action_space.shape, 0.3 * (-1) ** step, np.float32)) for step in range(5)]
    info = steps[-1][4]
    assert info["work"] > 0.1
    assert sum(step[1] for step in steps) == pytest.approx(info["distance"] - 0.001 * info["work"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        other = page.parent / path if path else page
        assert other.exists(), target
        headings = re.findall(r"^#+ (.*)", other.read_text(), re.M) if anchor else []
        assert not anchor or anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}, (
            target
        )
