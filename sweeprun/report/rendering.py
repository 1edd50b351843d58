"""Pictures. Child processes make them, since a model or a graphics driver may crash or hang."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from sweeprun.errors import SweeprunError
from sweeprun.machine.calls import CallFailed, Child

PICTURE_LIMIT_S = 30
_JOB, _SHEET = "sweeprun.report.render_job:", "sweeprun.report.sheet:"
_BACKENDS = ("egl", "osmesa", "glfw") if sys.platform == "linux" else ("cgl", "glfw")


def _can_draw(child: Child) -> bool:
    try:
        return bool(child.call(_JOB + "probe", limit=PICTURE_LIMIT_S))
    except CallFailed:
        return False


@contextlib.contextmanager
def drawing_child() -> Iterator[Child]:
    """With the first backend that really draws, starting with the one that MUJOCO_GL asks for."""
    asked = os.environ.get("MUJOCO_GL", "").strip().lower()
    for backend in sorted(_BACKENDS, key=lambda backend: backend != asked):
        with Child(backend) as child:
            if _can_draw(child):
                yield child
                return
    raise CallFailed(
        "neither EGL nor OSMesa can draw here. Install OSMesa: `apt install libosmesa6` on Debian and Ubuntu, "
        "`dnf install mesa-libOSMesa` on Fedora and RHEL."
    )


def draw_pictures(child: Child, models: Sequence[Path]) -> dict[Path, bytes]:
    """A JPEG of each body that can be drawn."""
    pictures = {}
    for model in dict.fromkeys(models):
        with contextlib.suppress(SweeprunError):
            pictures[model] = child.call(_JOB + "picture", str(model), limit=PICTURE_LIMIT_S)
    return pictures


def draw_starts(robots: Sequence[tuple[str, Path | str]]) -> bytes:
    """A PNG of them all. Each is a name, and its check's folder or else why it has none."""
    tiles: list[tuple[str, bytes | None, str]] = []
    # Setting up and drawing are kept apart, since numba and Mesa may each bring an LLVM of their own.
    with drawing_child() as drawer, Child() as starter:
        for name, job in robots:
            picture, text = None, str(job)
            try:
                if isinstance(job, Path):
                    start = starter.call("sweeprun.report.starts:start_of", job)
                    picture, text = drawer.call(_SHEET + "tile", start, limit=PICTURE_LIMIT_S)
            except SweeprunError as error:
                text = f"It cannot be drawn: {error}"
            tiles.append((name, picture, text))
        return bytes(drawer.call(_SHEET + "sheet", tiles))
