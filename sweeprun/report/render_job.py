"""The child process that `rendering` starts. Each job imports its libraries once the time limit is set."""

import contextlib
import io
import json
import pkgutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweeprun.errors import SweeprunError
from sweeprun.machine.lifeline import tie_group_to
from sweeprun.store.atomic import write_atomically, write_json

Progress = Callable[[], object]
_PICTURE_SIZE, _CLIP_SIZE = (480, 300), (400, 250)


def _probe(progress: Progress) -> bool:
    import mujoco

    model = mujoco.MjModel.from_xml_string('<mujoco><worldbody><geom size="1"/></worldbody></mujoco>')
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, 32, 32) as renderer:
        renderer.update_scene(data)
        return bool(renderer.render().any())


def _pictures(progress: Progress, files: list[list[str]]) -> None:
    import mujoco

    from sweeprun.report.camera import Camera

    for model, file in files:
        progress()
        Path(file).touch()
        with contextlib.suppress(Exception), Camera(mujoco.MjModel.from_xml_path(model), _PICTURE_SIZE) as camera:
            jpeg = io.BytesIO()
            camera.portrait().save(jpeg, "JPEG", quality=75)
            write_atomically(Path(file), jpeg.getvalue(), durable=False)


def _record(progress: Progress, run: str, motion: str, seconds: float) -> dict[str, Any]:
    from sweeprun.report.recording import record

    return record(Path(run), Path(motion), seconds, progress)


def _record_all(progress: Progress, motions: dict[str, str], seconds: float) -> None:
    for run, motion in motions.items():
        with contextlib.suppress(Exception):
            _record(progress, run, motion, seconds)


def _clips(progress: Progress, motions: list[str]) -> None:
    for motion in motions:
        with contextlib.suppress(Exception):
            _video(progress, [["", motion]], list(_CLIP_SIZE), f"{motion}.partial.webp")
            Path(f"{motion}.partial.webp").rename(f"{motion}.webp")


def _video(progress: Progress, motions: list[list[str]], size: list[int], target: str) -> None:
    from sweeprun.report.video import write_video

    write_video([(name, Path(motion)) for name, motion in motions], (size[0], size[1]), Path(target), progress)


_JOBS: dict[str, Callable[..., Any]] = {"probe": _probe, "pictures": _pictures, "record": _record, "video": _video}
_JOBS.update(record_all=_record_all, clips=_clips)


def main() -> None:
    request, answer = json.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2])

    def progress() -> None:
        # The kernel acts on it, so it also ends a hang in C.
        signal.alarm(request["limit"])

    tie_group_to(int(sys.argv[3]))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    progress()
    try:
        content = {
            "value": (_JOBS.get(request["job"]) or pkgutil.resolve_name(request["job"]))(
                progress, **request["arguments"]
            )
        }
    except Exception as error:
        content = {"error": str(error) if isinstance(error, SweeprunError) else f"{type(error).__name__}: {error}"}
    write_json(answer, content, durable=False)
