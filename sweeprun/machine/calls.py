"""One call in a process of its own, for work in which a model or a graphics driver may crash or hang."""

import json
import os
import pkgutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweeprun.errors import SweeprunError
from sweeprun.machine.interpreter import python_command, single_threaded_environment
from sweeprun.machine.lifeline import tie_group_to
from sweeprun.machine.logs import CappedLog
from sweeprun.store.atomic import read_json, write_json

Progress = Callable[[], object]
LIMIT_S, _HOUR_S = 120, 3600


class CallFailed(SweeprunError):
    pass


def call(job: str, scratch: Path, backend: str = "disable", limit: int = LIMIT_S, **arguments: Any) -> Any:
    """Calls MODULE:FUNCTION, which gets `progress` first and must call that every `limit` seconds."""
    request, answer = scratch / "request.json", scratch / "answer.json"
    write_json(request, {"job": job, "limit": limit, "arguments": arguments}, durable=False)
    answer.unlink(missing_ok=True)
    environment = {**single_threaded_environment(), "MUJOCO_GL": backend}
    environment.pop("PYOPENGL_PLATFORM", None)  # MuJoCo sets it to match, and refuses any other
    lifeline, ours = os.pipe()
    command = python_command("sweeprun.machine.calls", str(request), str(answer), str(lifeline))
    try:
        with open(lifeline, "rb"), open(ours, "wb"):
            child = subprocess.run(
                command,
                env=environment,
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_HOUR_S,
                pass_fds=[lifeline],
                process_group=0,
            )
    except subprocess.TimeoutExpired:
        raise CallFailed("it took over an hour") from None
    # The answer decides: some drivers crash while the process exits.
    if content := read_json(answer):
        if "error" in content:
            raise CallFailed(content["error"].rstrip("."))
        return content["value"]
    if child.returncode == -signal.SIGALRM:
        raise CallFailed(f"it made no progress for {limit} s")
    log = CappedLog(None)
    log.write(child.stderr)
    ending = signal.strsignal(-child.returncode) if child.returncode < 0 else f"exit status {child.returncode}"
    raise CallFailed(log.last_words(errors_only=True) or f"its process ended early ({ending})")


def main() -> None:
    request, answer = json.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2])

    def progress() -> None:
        # The kernel acts on it, so it also ends a hang in C.
        signal.alarm(request["limit"])

    tie_group_to(int(sys.argv[3]))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    progress()
    try:
        content = {"value": pkgutil.resolve_name(request["job"])(progress, **request["arguments"])}
    except Exception as error:
        content = {"error": str(error) if isinstance(error, SweeprunError) else f"{type(error).__name__}: {error}"}
    write_json(answer, content, durable=False)
