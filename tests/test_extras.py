"""Each extra at work. `make test-oldest` runs this on the oldest versions that are allowed."""

import re
import tomllib

import numpy as np
import pytest

import sweeprun
from sweeprun.report.figures import write_figure
from tests.support import REPO, TINY, worm


def test_the_oldest_versions_that_are_tested_are_those_allowed():
    extras = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    pins = (REPO / "Makefile").read_text() + (REPO / "constraints.txt").read_text()
    for name, oldest in re.findall(r"([\w-]+)>=([\d.]+)", str(extras)):
        assert re.search(rf"{name}=={re.escape(oldest)}(\.0)?\s", pins, re.IGNORECASE), name


@pytest.mark.parametrize("sampler", ["tpe", "cmaes"])
def test_search(tmp_path, sampler):
    (path := tmp_path / "t.xml").write_text('{"eprewmean": {{ x + y / 100 }}}')
    keywords = {"command": "cp {xml} {dir}/score.json", "out": tmp_path / "runs", "trials": 14, "jobs": 1}
    found = sweeprun.search(path, vary={"x": (0.0, 1.0), "y": (0.0, 1.0)}, sampler=sampler, **keywords)
    assert sum(found.importances.values()) == pytest.approx(1) and found.parameters["x"] > 0.5


def test_tensorboard_pandas_and_plot(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    results = sweeprun.launch([worm()], out=tmp_path, steps=256, tensorboard=True, **TINY)
    events = EventAccumulator(f"{results[0].dir}/tensorboard").Reload().Scalars("rollout/ep_rew_mean")
    assert events[-1].value == pytest.approx(results.to_pandas()["eprewmean"][0])
    write_figure(results, tmp_path / "curves.svg", None, None, 1, None)
    assert "eprewmean" in (tmp_path / "curves.svg").read_text()


def test_video(tmp_path):
    import imageio.v2 as imageio

    imageio.mimwrite(tmp_path / "clip.mp4", [np.full((32, 32, 3), shade, np.uint8) for shade in (0, 200)])
    assert [round(frame.mean(), -2) for frame in imageio.mimread(tmp_path / "clip.mp4")] == [0, 200]
