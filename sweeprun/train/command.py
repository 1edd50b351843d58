"""The job that runs a user's own trainer (`--command`) and reads its score."""

import contextlib
import os
import resource
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from sweeprun.machine.child import JobContext, own_cpus, peak_rss
from sweeprun.provenance import installed_versions
from sweeprun.settings.script_trainer import PLACEHOLDER
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder
from sweeprun.store.outcomes import Measurements, Outcome
from sweeprun.task.user.sources import require_unchanged
from sweeprun.train.script_scores import NoScore, read_scores


def warm(notify: Callable[[str], None]) -> None:
    installed_versions()


def _stamps(folder: Path) -> dict[Path, tuple[int, int]]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in files}


def run(context: JobContext) -> None:
    folder, started = RunFolder(context.folder), time.monotonic()
    job = TrainingJob.read(folder)
    require_unchanged(job.code.sources)
    folder.script_output.mkdir(exist_ok=True)
    # A script may keep its own checkpoints there, but a score from a try that failed must not count.
    before = _stamps(folder.script_output)
    values = {"xml": job.xml(folder), "dir": folder.script_output, "name": job.name}
    values.update(steps=job.steps, seed=job.settings["seed"])
    # Split first, so that no value can become two words.
    words = [PLACEHOLDER.sub(lambda m: str(values[m[1]]), word) for word in shlex.split(job.settings["command"])]
    cwd = job.code.cwd
    script = subprocess.Popen(words, cwd=cwd if os.path.isdir(cwd) else None)
    facts: dict[str, Any] = {"host": socket.gethostname(), "pid": script.pid, "cpus": own_cpus()}
    facts.update(versions=installed_versions(), steps=None, updates=None)
    Measurements(**facts).write(folder.live)
    _supervise(script, context)
    if context.stop_requested:
        return
    if script.returncode:
        _end_as(script.returncode)
    try:
        facts.update(read_scores(sorted(p for p, at in _stamps(folder.script_output).items() if before.get(p) != at)))
    except NoScore as error:
        facts["failed"] = f"the script exited with status 0, but {error}"
        if before:
            facts["failed"] += " Files from an earlier try do not count: the script must write its score again."
    facts.update(wall_s=time.monotonic() - started, peak_rss_mb=peak_rss(resource.RUSAGE_CHILDREN) / 2**20)
    facts["steps_per_s"] = facts["steps"] and facts["steps"] / facts["wall_s"]
    Outcome(**facts).write(folder.outcome)


def _supervise(script: subprocess.Popen[bytes], context: JobContext) -> None:
    def pass_stop_on(*_: Any) -> None:
        context.stop_requested = True
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)

    signal.signal(signal.SIGTERM, pass_stop_on)
    if context.stop_requested:
        pass_stop_on()
    waiter = threading.Thread(target=script.wait, daemon=True)
    waiter.start()
    activity = None
    while waiter.join(context.report_every) or waiter.is_alive():  # type: ignore[func-returns-value]
        # We cannot see a script's steps, so it counts as making progress while it gets any CPU time.
        switches = memory = 0.0
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error), process.oneshot():
                switches += sum(process.num_ctx_switches()) + sum(process.cpu_times()[:2])
                memory += process.memory_info().rss
        if switches != activity:
            context.report({}, memory=int(memory))
        activity = switches


def _end_as(status: int) -> None:
    """End as the script did, so that the launcher names the same signal or status."""
    sys.stdout.flush()
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
