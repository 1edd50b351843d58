import os
import re
import shutil
import subprocess
import sys

import pytest

from sweeprun.task.make import make_env
from tests.support import REPO, ROBOTS, TINY_FLAGS
from tests.task.bodies import cart


def test_the_documented_files_add_a_task_that_measures_what_it_pays(cli, tmp_path):
    package = shutil.copytree(REPO / "sweeprun", tmp_path / "site" / "sweeprun")
    # The training kernels are cached under their path, and would take 20 s to compile again.
    (package / "train" / "__init__.py").write_text(f"__path__ = [{str(REPO / 'sweeprun' / 'train')!r}]")
    entry, rules = re.findall(r"```python\n(.*?)```", (REPO / "docs" / "architecture.md").read_text(), re.DOTALL)
    with (package / "task" / "catalogue" / "locomotor.py").open("a") as catalogue:
        catalogue.write(entry)
    (package / "task" / "builtin" / "spin.py").write_text(rules)
    registry = package / "task" / "registry.py"
    registry.write_text(registry.read_text().replace("locomotor.WALK,", "locomotor.WALK, locomotor.SPIN,"))
    (tmp_path / "cart.xml").write_text(cart())
    cli.env["PYTHONPATH"] = os.fspath(package.parent)
    (record,) = cli.json("launch", "cart.xml", "--env", "spin", "--steps", "8k", *TINY_FLAGS)
    assert (record["status"], record["env"], record["engine"]) == ("done", "sweeprun/Spin-v0", "fused")
    assert not any("Python step" in warning for warning in record["warnings"])
    assert record["reward_parts"]["turning"] > 1
    assert record["distance"] == pytest.approx(record["reward_parts"]["turning"] * 0.5)


def test_the_kernel_cache_notices_a_change_in_any_folder_of_the_task(tmp_path):
    package = shutil.copytree(REPO / "sweeprun", tmp_path / "sweeprun")
    program = """if True:
        from pathlib import Path
        from sweeprun.kernel_cache import KernelCache
        from sweeprun.task.kernels.compiled import CACHE
        for edited in ("builtin/walk.py", "model/ground.py", "locomotor/rules.py", "../cli/main.py"):
            with Path("sweeprun/task", edited).open("a") as source:
                source.write("\\n")
            print(KernelCache(CACHE._sources, "").folder)"""
    env = {**os.environ, "PYTHONPATH": str(package.parent), "SWEEPRUN_CACHE_DIR": str(tmp_path / "cache")}
    folders = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env, text=True).split()
    assert len(set(folders[:3])) == 3 and folders[3] == folders[2]


@pytest.mark.parametrize("task", ["walk", "track", "reach"])
def test_the_manual_lists_the_observation_in_its_order(task):
    section = (
        (REPO / "docs" / "walking.md").read_text().partition("## What the policy observes")[2].partition("\n## ")[0]
    )
    listed = re.findall(r"^\| `(\w+)`", section, re.MULTILINE)
    names = [part.name for part in make_env(task, ROBOTS / "dog.xml", {}).unwrapped.setup.observation]
    assert names == [name for name in listed if name in names] and len(listed) == len(names) + 2
