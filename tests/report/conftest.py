import pytest

from tests.report.sweeps import HOSTILE
from tests.support import TINY_FLAGS, Cli, worm


@pytest.fixture(scope="session")
def trained(tmp_path_factory, _warm_servers):
    """A command whose `runs` folder holds three robots with two seeds each, and two broken files."""
    folder = tmp_path_factory.mktemp("trained")
    files = {"worm": worm(), "weak": worm(1), HOSTILE: worm(12), "torn1": "<mujoco>", "torn2": "<mujoco>"}
    for name, text in files.items():
        (folder / f"{name}.xml").write_text(text)
    flags = (*TINY_FLAGS, "--eval-episodes", "1", "--tensorboard")
    with Cli(folder, in_process=True) as command:
        command("launch", ".", "--steps", "512", "--seeds", "2", "--engine", "fused", *flags, status=1)
        yield command
