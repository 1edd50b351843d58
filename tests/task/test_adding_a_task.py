import os
import re
import shutil

from tests.support import REPO, TINY_FLAGS
from tests.task.bodies import cart


def test_the_documented_file_and_registry_line_add_a_task(cli, tmp_path):
    package = shutil.copytree(REPO / "sweeprun", tmp_path / "site" / "sweeprun")
    example = re.search(r"```python\n(.*?)```", (REPO / "docs" / "architecture.md").read_text(), re.DOTALL)[1]
    (package / "task" / "builtin" / "spin.py").write_text(example)
    registry = package / "task" / "registry.py"
    text = registry.read_text().replace("reach, track", "reach, spin, track")
    registry.write_text(text.replace("    walk.Walk(),\n", "    walk.Walk(),\n    spin.Spin(),\n"))
    (tmp_path / "cart.xml").write_text(cart())
    cli.env["PYTHONPATH"] = os.fspath(package.parent)
    (record,) = cli.json("launch", "cart.xml", "--env", "spin", "--steps", "8k", *TINY_FLAGS)
    assert (record["status"], record["env"], record["engine"]) == ("done", "sweeprun/Spin-v0", "fused")
    assert not any("Python step" in warning for warning in record["warnings"])
    assert record["reward_parts"]["turning"] > 1
