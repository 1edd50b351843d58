"""Pictures and videos. Child processes make them, since a model or a graphics driver may crash or hang."""

import contextlib
import importlib.util
import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.interpreter import python_command, single_threaded_environment
from sweeprun.machine.logs import CappedLog
from sweeprun.machine.scratch import scratch_folder
from sweeprun.results.record import Result, why_no_policy
from sweeprun.store.atomic import read_json, write_atomically, write_json

# A child ends itself when one picture, one frame or one step takes this long.
PICTURE_LIMIT_S, STEP_LIMIT_S = 30, 120
_LIMIT_S = 3600
_BACKENDS = ("egl", "osmesa", "glfw") if sys.platform == "linux" else ("cgl", "glfw")
_MIN_PIXELS, _MAX_PIXELS, _MAX_ROBOTS = 64, 4096, 16


class RenderingFailed(SweeprunError):
    pass


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,5})x(\d{1,5})", text.strip().lower())
    sides = [int(side) for side in match.groups()] if match else [0]
    if not all(_MIN_PIXELS <= side <= _MAX_PIXELS and side % 2 == 0 for side in sides):  # H.264 needs even sides
        raise UsageError(
            f"--size must be two even numbers from {_MIN_PIXELS} to {_MAX_PIXELS}, such as 640x360, not {text!r}."
        )
    return sides[0], sides[1]


def can_write_mp4() -> bool:
    return importlib.util.find_spec("imageio_ffmpeg") is not None


def _run(job: str, scratch: Path, backend: str, limit: int, **arguments: Any) -> Any:
    request, answer = scratch / "request.json", scratch / "answer.json"
    write_json(request, {"job": job, "limit": limit, "arguments": arguments}, durable=False)
    answer.unlink(missing_ok=True)
    environment = {**single_threaded_environment(), "MUJOCO_GL": backend}
    environment.pop("PYOPENGL_PLATFORM", None)  # MuJoCo sets it to match, and refuses any other
    lifeline, ours = os.pipe()
    command = python_command("sweeprun.report.render_job", str(request), str(answer), str(lifeline))
    try:
        with open(lifeline, "rb"), open(ours, "wb"):
            child = subprocess.run(
                command,
                env=environment,
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_LIMIT_S,
                pass_fds=[lifeline],
                process_group=0,
            )
    except subprocess.TimeoutExpired:
        raise RenderingFailed("it took over an hour") from None
    # The answer decides: some drivers crash while the process exits.
    if content := read_json(answer):
        if "error" in content:
            raise RenderingFailed(content["error"].rstrip("."))
        return content["value"]
    if child.returncode == -signal.SIGALRM:
        raise RenderingFailed(f"it made no progress for {limit} s")
    log = CappedLog(None)
    log.write(child.stderr)
    ending = signal.strsignal(-child.returncode) if child.returncode < 0 else f"exit status {child.returncode}"
    raise RenderingFailed(log.last_words(errors_only=True) or f"its process ended early ({ending})")


def run_child(job: str, scratch: Path, **arguments: Any) -> Any:
    """Calls MODULE:FUNCTION in a process that draws nothing."""
    return _run(job, scratch, "disable", STEP_LIMIT_S, **arguments)


def find_backend(scratch: Path) -> str:
    """The first that really draws, starting with the one that MUJOCO_GL asks for."""
    asked = os.environ.get("MUJOCO_GL", "").strip().lower()
    for backend in sorted(_BACKENDS, key=lambda backend: backend != asked):
        try:
            if _run("probe", scratch, backend, PICTURE_LIMIT_S):
                return backend
        except RenderingFailed:
            continue
    raise RenderingFailed(
        "neither EGL nor OSMesa can draw here. Install OSMesa: `apt install libosmesa6` on Debian and Ubuntu, "
        "`dnf install mesa-libOSMesa` on Fedora and RHEL."
    )


def draw_pictures(models: Sequence[Path]) -> dict[Path, bytes]:
    """A JPEG of each body that can be drawn."""
    if not models:
        return {}
    with scratch_folder() as scratch:
        backend = find_backend(scratch)
        files = {model: scratch / f"{index}.jpg" for index, model in enumerate(models)}
        # The child makes each file before it loads the model, so after a crash the next child starts past it.
        while waiting := [(str(model), str(file)) for model, file in files.items() if not file.exists()]:
            try:
                _run("pictures", scratch, backend, PICTURE_LIMIT_S, files=waiting)
            except RenderingFailed:
                Path(waiting[0][1]).touch()
        return {model: picture for model, file in files.items() if (picture := file.read_bytes())}


def draw_clips(runs: Sequence[str], seconds: float) -> dict[str, bytes]:
    """An animated WebP of each run's folder whose policy can be played."""
    if not runs:
        return {}
    with scratch_folder() as scratch:
        motions = {run: str(scratch / str(index)) for index, run in enumerate(runs)}
        with contextlib.suppress(RenderingFailed):  # those before it are done
            _run("record_all", scratch, "disable", STEP_LIMIT_S, motions=motions, seconds=seconds)
        with contextlib.suppress(RenderingFailed):
            _run("clips", scratch, find_backend(scratch), STEP_LIMIT_S, motions=list(motions.values()))
        return {run: clip.read_bytes() for run, motion in motions.items() if (clip := Path(f"{motion}.webp")).exists()}


def film(runs: Sequence[Result], target: Path, seconds: float, size: tuple[int, int]) -> list[dict[str, Any]]:
    """Writes a video of one episode of each run, and returns how those episodes went."""
    if len(runs) > _MAX_ROBOTS:
        raise UsageError(f"one video holds at most {_MAX_ROBOTS} robots, not {len(runs)}.")
    if target.suffix.lower() == ".mp4" and not can_write_mp4():
        raise UsageError("MP4 needs ffmpeg: pip install imageio-ffmpeg, or write a GIF with -o FILE.gif.")
    for run in runs:
        if why := why_no_policy(run):
            raise SweeprunError(f"{run.name} has no policy to replay: {why}.")
    with scratch_folder() as scratch:
        backend, video = find_backend(scratch), scratch / f"video{target.suffix.lower()}"
        motions = [(run.name, str(scratch / f"motion{index}")) for index, run in enumerate(runs)]
        played = []
        # Playing and drawing are kept apart, since torch and Mesa may each bring an LLVM of their own.
        for run, (_, motion) in zip(runs, motions, strict=True):
            try:
                played.append(
                    _run("record", scratch, "disable", STEP_LIMIT_S, run=run.dir, motion=motion, seconds=seconds)
                )
            except RenderingFailed as error:
                raise RenderingFailed(f"cannot replay {run.name}: {error}.") from None
        try:
            _run("video", scratch, backend, STEP_LIMIT_S, motions=motions, size=size, target=str(video))
        except RenderingFailed as error:
            raise RenderingFailed(f"cannot draw the video with {backend}: {error}.") from None
        write_atomically(target, video.read_bytes(), durable=False)
    return played
