"""A part's props join any robot's world, and leave the robot as it was."""

import mujoco
import numpy as np
import pytest

from sweeprun.errors import InvalidRobot
from sweeprun.task.kernels.rules import part
from sweeprun.task.locomotor.props import Prop
from sweeprun.task.locomotor.setup import Robot
from sweeprun.task.registry import find_task
from tests.support import stock_xml
from tests.task.bodies import DOG, FLOOR, cart

CRATE = Prop("crate", "box", (0.1, 0.2, 0.15), at=(1.5, 0, 0), mass=2, friction=0.25)
BY_PAIRS = DOG.replace(FLOOR, '<geom name="floor" type="plane" size="0 0 1" contype="0"/>').replace(
    "<actuator>", '<contact><pair geom1="floor" geom2="trunk"/></contact><actuator>'
)
BY_PAIRS = BY_PAIRS.replace('size="0.22 0.07 0.05"', 'name="trunk" contype="0" size="0.22 0.07 0.05"')


@pytest.fixture
def among(written):
    def set_up(xml, *props, **kwargs):
        @part()
        class Scenery(tuple):
            _fields = ()

            @classmethod
            def props(cls, robot):
                return props

        return Robot(str(written(xml)), find_task("walk").with_defaults(kwargs), [Scenery], None)

    return set_up


def started(robot):
    robot.controls.begin(data := mujoco.MjData(robot.model))
    mujoco.mj_forward(robot.model, data)
    return data


@pytest.mark.parametrize(
    "xml", [DOG, DOG.replace(FLOOR, ""), BY_PAIRS, stock_xml("HalfCheetah-v5").read_text()], ids=range(4)
)
def test_a_prop_has_its_own_mass_and_friction_whatever_the_files_defaults(among, xml):
    plain, robot = among(xml), among(xml, CRATE)
    assert robot.stance.mass == pytest.approx(plain.stance.mass)
    assert robot.model.body("crate").mass == pytest.approx(2)
    data = started(robot)
    start = data.body("crate").xpos.copy()
    data.qvel[-6] = 1.0
    mujoco.mj_step(robot.model, data, round(1 / robot.model.opt.timestep))
    assert data.body("crate").xpos - start == pytest.approx([1 / (2 * 0.25 * 9.81), 0, 0], abs=0.02)
    assert mujoco.MjModel.from_xml_string(robot.scene.to_xml()).body("crate").mass == pytest.approx(2, rel=1e-4)


def test_it_is_placed_along_the_heading_and_on_the_terrain(among):
    robot = among(cart(yaw=90), CRATE._replace(at=(2, 0.5, 0)), direction=90, terrain="slope")
    top_edge = 1.1 * np.tan(np.radians(15))
    assert started(robot).body("crate").xpos == pytest.approx([-0.5, 2, top_edge + 0.15], abs=1e-6)


def test_one_without_a_mass_is_fixed_and_stops_the_robot(among):
    robot = among(cart(), CRATE._replace(mass=0))
    data = started(robot)
    data.ctrl[:] = 10
    mujoco.mj_step(robot.model, data, 300)
    assert 1 < data.qpos[0] < 1.4
    with pytest.raises(ValueError, match="needs a mass"):
        robot.place_of("crate", "qpos")


def test_a_name_that_the_robot_has_is_refused(among):
    with pytest.raises(InvalidRobot, match="named 'trunk'"):
        among(DOG, CRATE._replace(name="trunk"))
