import tempfile
from pathlib import Path

import mujoco
import numpy as np

from sweeprun import Robot, compat
from sweeprun.design.order import Change
from sweeprun.design.workshop import built
from sweeprun.robot.reading import Reading
from sweeprun.robot.snapshot import standalone_files
from sweeprun.store.atomic import write_files
from sweeprun.study.search.maker import Maker
from tests.support import ROBOTS

PUP = (ROBOTS / "pup.urdf").read_text()
TOLERANCE = 1e-6 if compat.saves_as_written(mujoco.MjSpec()) else 2e-3  # MuJoCo 3 writes six digits


def compiled(robot):
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), standalone_files(robot, "robot.xml"))
        return mujoco.MjModel.from_xml_path(f"{folder}/robot.xml")


def xml_of(robot):
    return standalone_files(robot, "robot.xml")["robot.xml"].decode()


def changed(xml, *changes, fittings=()):
    """Each change is a kind, a pattern and a factor."""
    return xml_of(built(Robot.from_xml(xml), Reading(), [Change(*change) for change in changes], fittings))


def model_of(xml):
    return mujoco.MjModel.from_xml_string(xml)


def made(source, vary, motors=None):
    """What `variants` makes with one value for each parameter."""
    make = Maker(source, {name: [value] for name, value in vary.items()}, motors, Reading())
    return make(dict(zip(make.space, vary.values(), strict=True)))


def physics(model):
    """All that decides how it moves, in the file's pose and in each key. It does not depend on how that was written."""
    data, found = mujoco.MjData(model), {}
    for key in range(-1, model.nkey):
        mujoco.mj_resetDataKeyframe(model, data, key)
        data.qvel, data.ctrl = np.linspace(-2, 2, model.nv), data.ctrl + 0.01
        mujoco.mj_forward(model, data)
        momentum = np.zeros(model.nv)
        mujoco.mj_mulM(model, data, momentum, data.qvel)
        corners = np.abs(data.geom_xmat.reshape(-1, 3, 3)) @ model.geom_aabb[:, 3:, None]
        found |= {f"{key} momentum": momentum, f"{key} corners": corners}
        for name in ("qpos", "xipos", "xanchor", "geom_xpos", "site_xpos", "site_xmat", "cam_xpos", "ten_length"):
            found[f"{key} {name}"] = getattr(data, name).copy()
        found |= {f"{key} {name}": getattr(data, name).copy() for name in ("qfrc_passive", "qfrc_actuator")}
    names = "body_mass jnt_range qpos_spring tendon_range tendon_lengthspring geom_friction geom_margin eq_data"
    names += " actuator_ctrlrange actuator_forcerange actuator_lengthrange jnt_actfrcrange"
    return found | {name: getattr(model, name) for name in names.split()}


def assert_same(first, second, tolerance=TOLERANCE):
    first, second = (physics(model_of(each) if isinstance(each, str) else each) for each in (first, second))
    for name, value in first.items():
        np.testing.assert_allclose(value, second[name], rtol=tolerance, atol=tolerance, err_msg=name)
