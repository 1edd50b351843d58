"""Videos of trained policies. One child plays and another draws, since torch and Mesa may each bring an LLVM."""

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, cast

from sweeprun.errors import SweeprunError, UsageError
from sweeprun.machine.calls import CallFailed, Child
from sweeprun.report.rendering import drawing_child
from sweeprun.results.record import Result, why_no_policy
from sweeprun.store.outputs import Output

RECORD, DRAW = "sweeprun.report.recording:record", "sweeprun.report.video:draw"
_MIN_PIXELS, _MAX_PIXELS, _MAX_ROBOTS = 64, 4096, 16


class Played(NamedTuple):
    score: float | None
    distance: float | None
    seconds: float
    metrics: dict[str, float]  # the task's own
    warnings: list[str]
    motion: bytes  # a pickled Motion, which only a process with MuJoCo can open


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


def _play(player: Child, run: Result, seconds: float) -> Played:
    try:
        return cast(Played, player.call(RECORD, run.dir, seconds))
    except SweeprunError as error:
        raise SweeprunError(f"cannot replay {run.name}: {str(error).rstrip('.')}.") from None


def film(runs: Sequence[Result], target: Path, seconds: float, size: tuple[int, int]) -> list[Played]:
    """Writes a video of one episode of each run."""
    if len(runs) > _MAX_ROBOTS:
        raise UsageError(f"one video holds at most {_MAX_ROBOTS} robots, not {len(runs)}.")
    if target.suffix.lower() == ".mp4" and not can_write_mp4():
        raise UsageError("MP4 needs ffmpeg: pip install imageio-ffmpeg, or write a GIF with -o FILE.gif.")
    for run in runs:
        if why := why_no_policy(run):
            raise SweeprunError(f"{run.name} has no policy to replay: {why}.")
    with drawing_child() as drawer, Child() as player:
        played = [_play(player, run, seconds) for run in runs]
        motions = [(run.name, each.motion) for run, each in zip(runs, played, strict=True)]
        try:
            Output(target).write(drawer.call(DRAW, motions, size, target.suffix.lower()))
        except CallFailed as error:
            raise SweeprunError(f"cannot draw the video: {error}.") from None
    return played
