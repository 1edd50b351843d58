"""Public robot files, which are not part of the repository."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from sweeprun.robot.discover import expand
from tests.robot.robot_files import compile_snapshot, model_of, posed, reason_for, snapshot_of

ROBOTS = Path(__file__).resolve().parents[3] / "shared" / "robots"
FAULTS = {
    "cogent/base_hopper_gap.xml": 'file="./assets/gap_terrain.png"',
}

pytestmark = pytest.mark.skipif(not ROBOTS.is_dir(), reason=f"{ROBOTS} is absent")


def test_old_files_agree_with_the_last_mujoco_that_read_them():
    for name, expected in json.loads((ROBOTS / "legacy-expected.json").read_text()).items():
        snapshot = snapshot_of(ROBOTS / name)
        model = compile_snapshot(snapshot)
        rest, bent = posed(model), posed(model, 0.3)
        actual = {
            "nq": model.nq,
            "nu": model.nu,
            "body_mass": model.body_mass,
            "geom_xpos_rest": rest.geom_xpos,
            "geom_xpos_bent": bent.geom_xpos,
            "geom_zaxis_bent": bent.geom_xmat[:, 2::3],
        }
        assert snapshot.notices
        for key, value in expected.items():
            assert_allclose(actual[key], value, rtol=0, atol=1e-5, err_msg=f"{name}: {key}")


@pytest.mark.parametrize(("name", "quoted"), FAULTS.items())
def test_broken_files_are_quoted_at_the_right_line(name, quoted):
    lines = (ROBOTS / name).read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if quoted in text)
    reason = reason_for(ROBOTS / name)
    assert reason.startswith(f"{ROBOTS / name}, line {line}: ")
    assert quoted in reason


def test_every_other_robot_loads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its deprecation warnings to the working directory
    folders = {path.parent for path in ROBOTS.rglob("*.xml") if path.parent.name not in ("common", "misc")}
    paths = [Path(path) for folder in folders for path in expand(str(folder))]
    assert len(paths) == sum(len(list(folder.glob("*.xml"))) for folder in folders)
    for path in paths:
        if str(path.relative_to(ROBOTS)) not in FAULTS:
            assert model_of(path).nbody > 1
