"""The functions of MuJoCo and numpy that rules may call. Their arguments are all addresses or integers."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

C_FUNCTIONS: dict[Callable[..., Any], Callable[[], Any]] = {}


@cache
def _library(name: str) -> ctypes.CDLL:
    if name == "mujoco":
        return ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
    # numpy documents this library as the way to call its distributions from C.
    return ctypes.CDLL(np.random._generator.__file__)


def _c_function(library: str, name: str, arguments: int, result: Any = None) -> Callable[..., Any]:
    @cache
    def bind() -> Any:
        function = getattr(_library(library), name)
        function.argtypes, function.restype = [ctypes.c_ssize_t] * arguments, result
        return function

    def call(*values: int) -> Any:
        return bind()(*values)

    call.__name__, C_FUNCTIONS[call] = name, bind
    return call


mj_step = _c_function("mujoco", "mj_step", 2)
mj_forward = _c_function("mujoco", "mj_forward", 2)
mj_kinematics = _c_function("mujoco", "mj_kinematics", 2)
mj_com_pos = _c_function("mujoco", "mj_comPos", 2)
mj_com_vel = _c_function("mujoco", "mj_comVel", 2)
mj_reset_data = _c_function("mujoco", "mj_resetData", 2)
mj_rne_post_constraint = _c_function("mujoco", "mj_rnePostConstraint", 2)
mj_ray_hfield = _c_function("mujoco", "mj_rayHfield", 6, ctypes.c_double)
mj_ray_mesh = _c_function("mujoco", "mj_rayMesh", 6, ctypes.c_double)
mju_ray_geom = _c_function("mujoco", "mju_rayGeom", 7, ctypes.c_double)
draw_normal = _c_function("numpy", "random_standard_normal", 1, ctypes.c_double)
draw_uniform = _c_function("numpy", "random_standard_uniform", 1, ctypes.c_double)
