"""The workshop's process. It answers each order with what it made, or with why it could not."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.design.fitting import fit_motors, motor_joints, shorten_timestep, take_motors_off
from sweeprun.design.importing import import_urdf
from sweeprun.design.inertia import name_everything, without_added_names
from sweeprun.design.mounting import add_points
from sweeprun.design.order import Made, Order
from sweeprun.design.scaling import scale
from sweeprun.design.turning import turn_as_told
from sweeprun.design.urdf.files import Files
from sweeprun.design.urdf.links import Links
from sweeprun.errors import InvalidRobot, SweeprunError
from sweeprun.store.atomic import write_files


def _as_compiled(spec: Any, path: Path) -> Any:
    """Changes are written from the compiled model, so the compiler must not scale or align them a second time."""
    scales = [compat.settings_of(frame, ("scale", "massscale")) for frame in spec.frames]
    is_scaled = any(np.any(each.get("scale", 1) != 1) or each.get("massscale") for each in scales)
    is_aligned = spec.compiler.alignfree or any(joint.align == 1 for joint in spec.joints)
    hides_frames = spec.frames and not hasattr(spec.worldbody, "frame")  # MuJoCo 3.3 cannot say what is in one
    if not (is_scaled or is_aligned or hides_frames):
        return spec
    spec.compile()
    path.write_text(spec.to_xml())
    spec = mujoco.MjSpec.from_file(str(path))
    for joint in spec.joints:
        joint.align = 0
    return spec


def _change(spec: Any, order: Order) -> list[str]:
    """Returns notices."""
    name_everything(spec)
    notices = []
    if not compat.has_dc_motors() and any(each.motor.corner_speed for each in order.fittings):
        notices.append("This MuJoCo has no <dcmotor>, so its motors lose torque from rest, and not from their corner.")
    add_points(spec, -1)
    if not order.urdf and order.reading.passive:
        take_motors_off(spec, order.reading.passive)
    if order.reading.up or order.reading.forward:
        notices += turn_as_told(spec, order.reading, is_imported=bool(order.urdf))
    # A motor takes over the gains of the servo that it replaces, which a pattern may name.
    of_gains = [change for change in order.changes if change.kind in ("stiffness", "damping")]
    scale(spec, of_gains)
    if order.fittings:
        fit_motors(spec, order.fittings)
    scale(spec, [change for change in order.changes if change not in of_gains])
    add_points(spec, 1)
    return notices + (shorten_timestep(spec, order.fittings) if order.fittings else [])


def load(folder: Path) -> Any:
    return _as_compiled(mujoco.MjSpec.from_file(f"{folder}/robot.xml"), folder / "robot.xml")


@contextlib.contextmanager
def blaming_the_robot() -> Iterator[None]:
    try:
        yield
    except SweeprunError:
        raise
    except Exception as error:  # MuJoCo's own error types share no narrower base
        cause = " ".join(str(error).split()).rstrip(".")
        raise InvalidRobot(f"MuJoCo cannot build it: {cause}. Correct that.") from None


@blaming_the_robot()
def answer(order: Order) -> Made:
    with tempfile.TemporaryDirectory(prefix="sweeprun-") as folder:
        if order.urdf:
            links = Links(files := Files(order.urdf, order.reading.package))
            if order.only_compiles:
                return Made("", {}, [], [], files.paths)
            spec, assets = links.spec, links.assets
            notices = import_urdf(links, order.reading, [each.pattern for each in order.fittings])
        else:
            write_files(Path(folder), order.files)
            if order.only_compiles:
                mujoco.MjModel.from_xml_path(f"{folder}/robot.xml")
                return Made("", {}, [], [])
            spec, notices = load(Path(folder)), []
            assets = {name: data for name, data in order.files.items() if not name.endswith(".xml")}
        spec.compiler.fusestatic = spec.compiler.discardvisual = False  # they would renumber what is being changed
        notices += _change(spec, order)
        joints = list(motor_joints(spec.compile()))
        compat.save_as_written(spec)
        return Made(without_added_names(spec.to_xml()), assets, notices, joints)
