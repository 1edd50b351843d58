"""All that differs between the MuJoCo versions from 3.3 on. For processes that have imported it anyway."""

import copy
import ctypes
import itertools
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

import mujoco
import numpy as np


def constant(kind: str, name: str) -> int:
    """Of an enum. One that this version lacks equals nothing."""
    return int(getattr(getattr(mujoco, kind, None), name, -1))


def keep_log_out_of_files() -> None:
    """MuJoCo would add each warning to MUJOCO_LOG.TXT in the working folder. A log that the caller set up stays."""
    if hasattr(mujoco, "MjLogConfig"):
        config = mujoco.MjLogConfig.get()
        config.logto_file &= config.logfile != "MUJOCO_LOG.TXT"
        config.set()
    elif mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(lambda text: print(f"WARNING: {text}", file=sys.stderr))


# On import, since the caller's own process comes here too: with an MjSpec, or through `gymnasium.make`.
keep_log_out_of_files()


# Before 4.0, each actuator has one control and one output.
def actuator_count(model: Any) -> int:
    return int(getattr(model, "nactuator", model.nu))


def output_count(model: Any) -> int:
    return int(getattr(model, "nout", model.nu))


def controls_of(model: Any, actuator: int) -> range:
    if not hasattr(model, "actuator_ctrladr"):
        return range(actuator, actuator + 1)
    first = int(model.actuator_ctrladr[actuator])
    return range(first, first + int(model.actuator_ctrlnum[actuator]))


def output_of(model: Any, actuator: int) -> int:
    return int(model.actuator_outadr[actuator]) if hasattr(model, "actuator_outadr") else actuator


def has_dc_motors() -> bool:
    return constant("mjtGain", "mjGAIN_DCMOTOR") >= 0 and constant("mjtCtrlInput", "mjINPUT_FF") >= 0


def fill_control_history(model: Any, data: Any, actuator: int, controls: Any) -> None:
    """For an actuator with a delay: as if it had always been told this."""
    if hasattr(model, "actuator_history") and (samples := model.actuator_history[actuator, 0]):
        mujoco.mj_initCtrlHistory(model, data, actuator, None, np.tile(controls, samples))


def history_of(data: Any) -> Any:
    return getattr(data, "history", np.zeros(0))


def add_damping(joint: Any, amount: float) -> None:
    """To the linear term of a spec's joint, since newer versions take a polynomial."""
    old = joint.damping
    joint.damping = [old[0] + amount, *old[1:]] if np.ndim(old) else old + amount


def may_sleep(model: Any) -> bool:
    return bool(model.opt.enableflags & max(0, constant("mjtEnableBit", "mjENBL_SLEEP")))


def has_ipc_contacts(model: Any) -> bool:
    return hasattr(model, "flex_ipc") and bool(model.flex_ipc.any())


def geoms_by_id(spec: Any) -> dict[int, Any]:
    spec.compile()  # gives the elements their ids
    if all(hasattr(geom, "id") for geom in spec.geoms):
        return {geom.id: geom for geom in spec.geoms}
    for place, geom in enumerate(spec.geoms):
        geom.name = geom.name or f"sweeprun_geom_{place}"
    model = spec.compile()
    return {model.geom(geom.name).id: geom for geom in spec.geoms}


def settings_of(element: Any, names: Iterable[str]) -> dict[str, Any]:
    """Those that this version has."""
    return {name: copy.copy(getattr(element, name)) for name in names if hasattr(element, name)}


def delete_from(spec: Any, element: Any) -> None:
    if hasattr(spec, "delete"):
        spec.delete(element)
    else:
        element.delete()


def delete_body(spec: Any, body: Any) -> None:
    """With all that it carries, and all that refers to those."""
    (spec.delete if hasattr(spec, "delete") else spec.detach_body)(body)


def save_as_written(spec: Any) -> None:
    """Makes `to_xml` keep every digit. If this version cannot, it compiles the spec, as `to_xml` then needs."""
    if saves_as_written(spec):
        spec.compiler.savecompiled = spec.compiler.savecanonical = False
    else:
        _keep_height_fields_upright(spec)
        spec.compile()


def saves_as_written(spec: Any) -> bool:
    return hasattr(spec.compiler, "savecompiled")


def make_directional(light: Any) -> None:
    if hasattr(light, "type"):
        light.type = constant("mjtLightType", "mjLIGHT_DIRECTIONAL")
    else:
        light.directional = 1


@cache
def offset_in_data(count: str) -> int:
    """Where in the C struct mjData one of its counts lies, in bytes."""
    data, mark = mujoco.MjData(mujoco.MjModel.from_xml_string("<mujoco/>")), 0x5EED_F00D
    setattr(data, count, mark)
    return next(at for at in itertools.count(0, 4) if ctypes.c_int32.from_address(data._address + at).value == mark)


def _keep_height_fields_upright(spec: Any) -> None:
    """Before `to_xml`. MuJoCo 3.3 writes the rows of one that is in memory upside down."""
    probe = mujoco.MjSpec()
    probe.add_hfield(name="probe", nrow=2, ncol=1, size=(1, 1, 1, 1), userdata=[0, 1])
    as_made = probe.compile().hfield_data
    if (as_made != mujoco.MjModel.from_xml_string(probe.to_xml()).hfield_data).any():
        for field in (field for field in spec.hfields if len(field.userdata)):
            field.userdata = np.reshape(field.userdata, (field.nrow, -1))[::-1].ravel()
