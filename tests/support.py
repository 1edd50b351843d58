"""Helpers for tests that use real processes."""

import contextlib
import gc
import io
import json
import logging
import os
import secrets
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from sweeprun.cli.main import main
from sweeprun.store.layout import OutputFolder
from sweeprun.store.locks import try_lock
from sweeprun.task import registry

REPO = Path(__file__).parents[1]
ROBOTS = REPO / "robots"
SHARED_ROBOTS = REPO.parent / "shared" / "robots"
FORMAT_1 = REPO / "tests" / "store" / "format-1.tar.gz"
WORM = (REPO / "sweeprun" / "task" / "envs" / "sample.xml").read_text()

LOCOMOTION = "sweeprun/Locomotion-v0"  # the cheapest task
# Short rollouts and episodes: a run of a few hundred steps has several updates and many episodes.
TINY = {"env": LOCOMOTION, "ppo": {"n_steps": 128}, "env_kwargs": {"episode_seconds": 2}, "eval_episodes": 2}
TINY_FLAGS = ("--ppo", "n_steps=128", "--env-kwarg", "episode_seconds=2", "--eval-episodes", "2", "--env", LOCOMOTION)
# A trainer that costs nothing.
SCRIPT = """sh -c 'echo {\\"eprewmean\\": 4} > "$0"/score.json' {dir}"""
# The fields that the same run must give again, whenever and wherever it is trained.
REPEATABLE = ("run_id", "status", "eprewmean", "eplenmean", "episodes", "recent_return", "curve", "eval_mean", "steps")

two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

# Still under zero action, but a push gives its tiny arm an acceleration that MuJoCo rejects.
FIRECRACKER = """<mujoco><option timestep="0.01" gravity="0 0 0"/><worldbody>
<body><joint type="slide" axis="1 0 0"/><geom size="0.1"/>
<body><joint name="arm"/><geom size="0.01"/></body></body></worldbody>
<actuator><motor joint="arm" gear="1e5" ctrlrange="-1 1"/></actuator></mujoco>"""
# Its motor pushes straight up, far harder than gravity pulls.
JETPACK = WORM.replace('axis="0 0 1"', 'name="up" axis="0 0 1"').replace(
    'joint="waist" gear="8" ctrlrange="-1 1"', 'joint="up" gear="200" ctrlrange="-1 1"'
)
# MuJoCo's compiler is as good as hung by its 27 million sites.
HANGS = WORM.replace(
    "<worldbody>",
    "<worldbody>" + '<replicate count="300" offset="1 0 0">' * 3 + '<site size="1"/>' + "</replicate>" * 3,
)


def stock_xml(env):
    import gymnasium

    names = {"HalfCheetah-v5": "half_cheetah", "Walker2d-v5": "walker2d_v5"}
    return Path(gymnasium.__file__).parent / "envs/mujoco/assets" / f"{names.get(env, env[:-3].lower())}.xml"


def change_task(monkeypatch, env, **changes):
    """As a later release might. Only this process sees it."""
    old = registry.find_task(env)
    monkeypatch.setattr(registry, "BUILT_IN", (replace(old, **changes), *registry.BUILT_IN))


def held_until(gate):
    """SCRIPT, once the folder `gate` has been made."""
    return SCRIPT.replace("echo", f'until [ -d "{gate}" ]; do sleep 0.02; done; echo')


def worm(gear=8):
    """The XML of a cheap robot. Each gear is another robot."""
    return WORM.replace('gear="8"', f'gear="{gear}"')


def write_worms(folder, count):
    paths = [Path(folder) / f"worm{index}.xml" for index in range(count)]
    for index, path in enumerate(paths):
        path.write_text(worm(8 + index))
    return [path.name for path in paths]


def repeatable(record):
    fields = record if isinstance(record, dict) else record.to_dict()
    return {name: fields[name] for name in REPEATABLE}


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.03)
    return value


@contextlib.contextmanager
def taken_by_another_launch(out, run_id):
    """A launch that needs this run waits for it meanwhile, so a test can act at a known point."""
    OutputFolder(out).create()
    folder = OutputFolder(out).run(run_id)
    folder.path.mkdir()
    lock = try_lock(folder.lock)
    try:
        yield
    finally:
        lock.release()


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Cli:
    """Runs `sweeprun`. All that it starts carries a mark, by which leftovers are found and ended."""

    def __init__(self, folder, in_process=False):
        self.folder, self._in_process = Path(folder), in_process
        self.env = {**os.environ, "SWEEPRUN_TEST_MARK": secrets.token_hex(8)}

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": self.env, **options}
        command = [sys.executable, "-P", "-m", "sweeprun", *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, text=True, **options)

    def __call__(self, *arguments, status=0, **options):
        code, out, err = (self._run_here if self._in_process else self._run)(arguments, **options)
        assert code == status, f"{out}\n{err}"
        assert "Traceback" not in (err or "")
        return subprocess.CompletedProcess(arguments, code, out, err)

    def _run(self, arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=600)
        return process.returncode, out, err

    def _run_here(self, arguments):
        out, err = io.StringIO(), io.StringIO()
        with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                stack.callback(signal.signal, number, signal.getsignal(number))
            stack.callback(gc.set_threshold, *gc.get_threshold())
            patch.chdir(self.folder)
            patch.setattr(sys, "argv", ["sweeprun", *map(str, arguments)])
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            patch.setattr(logging.root, "handlers", [])  # pytest's would keep warnings from stderr
            with pytest.raises(SystemExit) as ended:
                main()
        return ended.value.code, out.getvalue(), err.getvalue()

    def json(self, *arguments, **options):
        return strict_json(self(*arguments, "--json", **options).stdout)

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("SWEEPRUN_TEST_MARK") == self.env["SWEEPRUN_TEST_MARK"]:
                    found.append(process)
        return found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
