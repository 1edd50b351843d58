"""Pictures and videos. Child processes make them, since a model or a graphics driver may crash or hang."""

import contextlib
import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.calls import CallFailed, call
from sweeprun.machine.scratch import scratch_folder
from sweeprun.results.record import Result, why_no_policy
from sweeprun.store.outputs import Output

PICTURE_LIMIT_S = 30
_JOB = "sweeprun.report.render_job:"
_BACKENDS = ("egl", "osmesa", "glfw") if sys.platform == "linux" else ("cgl", "glfw")
_MIN_PIXELS, _MAX_PIXELS, _MAX_ROBOTS = 64, 4096, 16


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


def find_backend(scratch: Path) -> str:
    """The first that really draws, starting with the one that MUJOCO_GL asks for."""
    asked = os.environ.get("MUJOCO_GL", "").strip().lower()
    for backend in sorted(_BACKENDS, key=lambda backend: backend != asked):
        try:
            if call(_JOB + "probe", scratch, backend, PICTURE_LIMIT_S):
                return backend
        except CallFailed:
            continue
    raise CallFailed(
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
                call(_JOB + "pictures", scratch, backend, PICTURE_LIMIT_S, files=waiting)
            except CallFailed:
                Path(waiting[0][1]).touch()
        return {model: picture for model, file in files.items() if (picture := file.read_bytes())}


def draw_clips(runs: Sequence[str], seconds: float) -> dict[str, bytes]:
    """An animated WebP of each run's folder whose policy can be played."""
    if not runs:
        return {}
    with scratch_folder() as scratch:
        motions = {run: str(scratch / str(index)) for index, run in enumerate(runs)}
        with contextlib.suppress(CallFailed):  # those before it are done
            call(_JOB + "record_all", scratch, motions=motions, seconds=seconds)
        with contextlib.suppress(CallFailed):
            call(_JOB + "clips", scratch, find_backend(scratch), motions=list(motions.values()))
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
                    call("sweeprun.report.recording:record", scratch, run=run.dir, motion=motion, seconds=seconds)
                )
            except CallFailed as error:
                raise CallFailed(f"cannot replay {run.name}: {error}.") from None
        try:
            call(_JOB + "video", scratch, backend, motions=motions, size=size, target=str(video))
        except CallFailed as error:
            raise CallFailed(f"cannot draw the video with {backend}: {error}.") from None
        Output(target).write(video.read_bytes())
    return played
