"""What the child processes of `rendering` do. Each imports its libraries once the time limit is set."""

import contextlib
import io
from pathlib import Path

from sweeprun.machine.calls import Progress
from sweeprun.store.atomic import write_atomically

_PICTURE_SIZE, _CLIP_SIZE = (480, 300), (400, 250)


def probe(progress: Progress) -> bool:
    import mujoco

    model = mujoco.MjModel.from_xml_string('<mujoco><worldbody><geom size="1"/></worldbody></mujoco>')
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, 32, 32) as renderer:
        renderer.update_scene(data)
        return bool(renderer.render().any())


def pictures(progress: Progress, files: list[list[str]]) -> None:
    import mujoco

    from sweeprun.report.camera import Camera

    for model, file in files:
        progress()
        Path(file).touch()
        with contextlib.suppress(Exception), Camera(mujoco.MjModel.from_xml_path(model), _PICTURE_SIZE) as camera:
            jpeg = io.BytesIO()
            camera.portrait().save(jpeg, "JPEG", quality=75)
            write_atomically(Path(file), jpeg.getvalue(), durable=False)


def record_all(progress: Progress, motions: dict[str, str], seconds: float) -> None:
    from sweeprun.report.recording import record

    for run, motion in motions.items():
        with contextlib.suppress(Exception):
            record(progress, run, motion, seconds)


def clips(progress: Progress, motions: list[str]) -> None:
    for motion in motions:
        with contextlib.suppress(Exception):
            video(progress, [["", motion]], list(_CLIP_SIZE), f"{motion}.partial.webp")
            Path(f"{motion}.partial.webp").rename(f"{motion}.webp")


def video(progress: Progress, motions: list[list[str]], size: list[int], target: str) -> None:
    from sweeprun.report.video import write_video

    write_video([(name, Path(motion)) for name, motion in motions], (size[0], size[1]), Path(target), progress)
