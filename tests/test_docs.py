"""The docs' Python examples run, on tiny budgets, and their links lead somewhere."""

import re

import pytest

from sweeprun.bodysearch import request
from sweeprun.settings import Settings
from tests.support import REPO, ROBOTS

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
# Its example is a source file, which tests/task/test_adding_a_task.py tries.
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
    for page in PAGES
    if page.name != "architecture.md"
}


@pytest.mark.parametrize("page", [page for page, examples in EXAMPLES.items() if examples])
def test_the_examples_run(page, tmp_path, monkeypatch):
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
    for example in EXAMPLES[page]:
        exec(example, names)
    records = [record for out in tmp_path.glob("runs*") for record in names["sweeprun"].read_results(out)]
    assert "reward" in names or (records and all(record.status in ("done", "stopped") for record in records))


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
