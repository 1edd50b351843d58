"""All that differs between the MuJoCo versions from 3.3 on. For processes that have imported it anyway."""

import sys
from typing import Any

import mujoco


def constant(kind: str, name: str) -> int:
    """Of an enum. One that this version lacks equals nothing."""
    return int(getattr(getattr(mujoco, kind, None), name, -1))


def keep_log_out_of_files() -> None:
    if hasattr(mujoco, "MjLogConfig"):
        config = mujoco.MjLogConfig.get()
        config.logto_file = False
        config.set()
    else:
        mujoco.set_mju_user_warning(lambda text: print(f"WARNING: {text}", file=sys.stderr))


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


def may_sleep(model: Any) -> bool:
    return bool(model.opt.enableflags & max(0, constant("mjtEnableBit", "mjENBL_SLEEP")))


def has_ipc_contacts(model: Any) -> bool:
    return hasattr(model, "flex_ipc") and bool(model.flex_ipc.any())


def delete_from(spec: Any, element: Any) -> None:
    if hasattr(spec, "delete"):
        spec.delete(element)
    else:
        element.delete()


def save_as_written(spec: Any) -> bool:
    """Makes `to_xml` keep every digit. If this version cannot, it compiles the spec, as `to_xml` then needs."""
    if hasattr(spec.compiler, "savecompiled"):
        spec.compiler.savecompiled = spec.compiler.savecanonical = False
        return True
    spec.compile()
    return False


def make_directional(light: Any) -> None:
    if hasattr(light, "type"):
        light.type = constant("mjtLightType", "mjLIGHT_DIRECTIONAL")
    else:
        light.directional = 1
