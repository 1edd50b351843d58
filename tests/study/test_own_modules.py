"""A score is never that of other modules than the launcher's."""

import hashlib
import sys
from pathlib import Path

import pytest

import sweeprun
from sweeprun.task.user.sources import require_unchanged
from tests.robot.robot_files import write
from tests.support import WORM

TRAIN = """import json, sys
from lab import pay
json.dump({"eprewmean": pay.PAY}, open(sys.argv[1] + "/score.json", "w"))"""


@pytest.mark.parametrize("script", ["train.py", "-m lab"])
def test_an_edit_to_a_module_that_a_script_imports_trains_again(tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    package = {"lab/__init__.py": "", "lab/__main__.py": TRAIN, "lab/pay.py": "from .rates import PAY"}
    write(tmp_path, {"train.py": TRAIN, "lab/rates.py": "PAY = 1", "lab/unused.py": "", **package})

    def launch():
        return sweeprun.launch([WORM], command=f"{sys.executable} -B {script} {{dir}}")[0]

    assert launch().eprewmean == 1
    Path("lab/unused.py").write_text("PAY = 5")
    assert launch().cached
    Path("lab/rates.py").write_text("PAY = 22")
    assert launch().eprewmean == 22


@pytest.mark.parametrize("name", ["far_env.py", "far_lab/envs/walk.py"])
def test_a_workers_copy_at_another_path_must_equal_the_launchers(tmp_path, monkeypatch, name):
    copy = write(tmp_path / "installed", {name: "PAY = 1"})
    monkeypatch.syspath_prepend(tmp_path / "installed")
    sources = {str(tmp_path / "launchers" / name): hashlib.sha256(b"PAY = 1").hexdigest()}
    require_unchanged(sources)
    copy.write_text("PAY = 22")
    with pytest.raises(RuntimeError, match=f"{copy} differs from the launcher's"):
        require_unchanged(sources)
