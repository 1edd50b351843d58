"""What the child processes of `rendering` draw."""

import io

import mujoco

_PICTURE_SIZE = 480, 300


def probe() -> bool:
    model = mujoco.MjModel.from_xml_string('<mujoco><worldbody><geom size="1"/></worldbody></mujoco>')
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, 32, 32) as renderer:
        renderer.update_scene(data)
        return bool(renderer.render().any())


def picture(model: str) -> bytes:
    from sweeprun.report.camera import Camera  # slow to import, and a backend that fails the probe does without

    with Camera(mujoco.MjModel.from_xml_path(model), _PICTURE_SIZE) as camera:
        camera.stand()
        camera.portrait().save(jpeg := io.BytesIO(), "JPEG", quality=75)
    return jpeg.getvalue()
