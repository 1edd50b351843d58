from dataclasses import replace

import pytest

import sweeprun
from sweeprun import UsageError
from sweeprun.settings.keywords import merge_keywords, overridden, split_keywords
from sweeprun.study.jobfile import read_job
from sweeprun.study.planning.plan import Planner
from sweeprun.study.planning.setups import Cells
from tests.support import REPO, write_worms

JOB = """
robots = ["*.xml"]
steps = "2k"
jobs = 1
[ppo]
gamma = 0.9
[tags]
study = "legs"
[grid]
normalize = [true, false]
ppo.n_epochs = [3, 4]
[[robot]]
path = "worm1.xml"
name = "favourite"
steps = "8k"
ppo.gamma = 0.8
tags.note = "long"
"""


@pytest.fixture
def read(tmp_path):
    folder = tmp_path / "odd [name]"
    folder.mkdir()
    write_worms(folder, 2)

    def runs(text, flags=None, encoding="utf-8"):
        (folder / "job.toml").write_bytes(text.encode(encoding))
        robots, keywords = read_job(str(folder / "job.toml"), flags or {}, ())
        settings, options = split_keywords(keywords)
        every = [
            (robot, overridden(settings, merge_keywords(p, robot.settings))) for robot in robots for p in options.grid
        ]
        return [robot for robot, _ in every], [own for _, own in every], options

    return runs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_robots_overrides_and_grids(read, encoding):
    robots, every, options = read(JOB.replace("\n", "\r\n"), encoding=encoding)
    assert [(s.steps, s.hyper.gamma) for s in every] == [(2000, 0.9)] * 4 + [(8000, 0.8)] * 4
    assert [(s.normalize, s.hyper.n_epochs) for s in every] == [(True, 3), (True, 4), (False, 3), (False, 4)] * 2
    assert (robots[-1].name, robots[-1].tags, options.jobs) == ("favourite", {"study": "legs", "note": "long"}, 1)


def test_flags_override_the_file_its_robots_and_its_grid(read):
    _, every, _ = read(JOB, {"steps": "1k", "ppo": {"n_epochs": 9}})
    assert [(s.steps, s.hyper.n_epochs, s.hyper.gamma) for s in every] == [(1000, 9, 0.9)] * 2 + [(1000, 9, 0.8)] * 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('steps = "2k"', 'stepz = "2k"', "job.toml: unknown setting 'stepz'. Did you mean 'steps'"),
        ("normalize =", "normalise =", "Did you mean 'normalize'"),
        ("name =", "nam =", "Did you mean 'name'"),
        ("ppo.gamma", "ppo.gama", "Did you mean 'gamma'"),
        ("[3, 4]", "3", "grid.ppo.n_epochs must be a list"),
        ("ppo.gamma = 0.8", "ppo.n_epochs = 8", "both for .*worm1.xml and in the grid"),
        ("*.xml", "*.mjcf", "matches no files"),
        ("[[robot]]", "[robot]", r"\[\[robot\]\] tables"),
        ('"2k"', "2k", "not valid TOML.*line 3"),
    ],
)
def test_mistakes_are_named(read, old, new, message):
    with pytest.raises(UsageError, match=message):
        read(JOB.replace(old, new))


@pytest.mark.parametrize(
    "path",
    sorted(set((REPO / "jobs").glob("*.toml")) - set((REPO / "jobs").glob("search-*"))),
    ids=lambda path: path.name,
)
def test_the_shipped_job_files_read(path):
    robots, keywords = read_job(str(path), {}, [str(REPO / "robots")] if "zoo" in path.name else ())
    settings, options = split_keywords(keywords)
    requests = Planner(replace(options, out="no-such-folder"), None).resolve(robots, Cells.asked_for(settings, options))
    assert len(requests) >= 8 and settings.steps > 0


def test_kwargs_reach_the_envs_of_a_grid_and_named_tables_stay_apart(read):
    text = """
    env_kwargs.healthy_reward = 2
    grid.env = ["Hopper-v5", "Walker2d-v5"]
    robot = [{path = "worm0.xml", name = "short", steps = 5}, {path = "worm0.xml", name = "long", init_from = "./old"}]
    """
    robots, every, _ = read(text, {"env_kwargs": {"reset_noise_scale": 0.5}})
    assert [robot.name for robot in robots] == ["short", "short", "long", "long"]
    assert [settings.env_kwargs for settings in every] == [{"healthy_reward": 2, "reset_noise_scale": 0.5}] * 4
    assert every[-1].init_from.endswith("odd [name]/old")


def test_python_takes_a_job_file_too(tmp_path):
    write_worms(tmp_path, 2)
    (tmp_path / "job.toml").write_text('robots = "*.xml"\ncommand = "false"\nretries = 5\nseed = 3')
    results = sweeprun.launch(job=tmp_path / "job.toml", out=tmp_path / "runs", retries=0)
    assert [(r.name, r.seed, r.attempts) for r in results] == [("worm0", 3, 1), ("worm1", 3, 1)]


def test_text_from_other_editors_reads_or_is_explained(tmp_path):
    write_worms(tmp_path, 1)
    (path := tmp_path / "job.toml").write_bytes(b'robots = "*.xml"\r[ppo]\rgamma = "0.98"\r')
    assert split_keywords(read_job(str(path), {}, [])[1])[0].hyper.gamma == 0.98
    path.write_text('robots = "*.xml"\nsteps =\xa05')
    with pytest.raises(UsageError, match=r"line 2.*no-break space"):
        read_job(str(path), {}, [])
