"""What holds for every change, on generated robots, with and without fitted motors."""

import itertools

import mujoco
import numpy as np
import pytest

from sweeprun.design.order import Fitting, Motor
from tests.design.generated import generated
from tests.design.models import TOLERANCE, assert_same, changed, model_of

CHANGES = [
    *(("length", pattern) for pattern in ("thigh*", "shin*", "trunk")),
    *((kind, "*") for kind in ("size", "mass", "torque", "stiffness", "damping")),
]
MOTORS = [Fitting("*", Motor(2, 200, rotor_inertia=1e-4, mass=0.3), ratio=6, replaces=0.002)]


@pytest.fixture(params=range(4))
def seed(request):
    return request.param


@pytest.fixture
def robot(seed):
    return changed(generated(seed), fittings=MOTORS) if seed % 2 else generated(seed)


@pytest.fixture
def changes(request, seed):
    """A fitted motor's torque is its data sheet's."""
    factors = np.random.default_rng(list(request.node.name.encode())).uniform(1.1, 1.6, len(CHANGES)).tolist()
    every = [(*change, factor) for change, factor in zip(CHANGES, factors, strict=True)]
    return [change for change in every if not (seed % 2 and change[0] == "torque")]


def test_a_factor_and_its_inverse_undo_each_other(robot, changes):
    for *change, factor in changes:
        assert_same(changed(changed(robot, (*change, factor)), (*change, 1 / factor)), robot)


def test_the_order_of_two_changes_does_not_matter(robot, changes, seed):
    once = {change: changed(robot, change) for change in changes}
    for first, second in list(itertools.combinations(changes, 2))[seed // 2 :: 2]:
        assert_same(changed(once[first], second), changed(once[second], first))


def test_a_factor_next_to_one_changes_nothing(robot, changes):
    """A factor of exactly 1 is never applied."""
    assert_same(changed(robot, *((*change, 1 + 1e-10) for *change, _ in changes)), robot)


def test_motors_may_be_fitted_before_a_change_or_with_it(robot, changes):
    fitted = changed(robot, fittings=MOTORS)
    for change in (each for each in changes if each[0] != "torque"):
        assert_same(changed(robot, change, fittings=MOTORS), changed(fitted, change))


def dimensionless(model):
    data, unit = mujoco.MjData(model), model.body("tail").pos[0]
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    tail, mass = model.joint("tail"), model.body_mass.sum()
    lengths = {
        **{name: getattr(data, name) for name in ("xipos", "xanchor", "site_xpos", "cam_xpos", "ten_length")},
        **{name: getattr(model, name) for name in ("tendon_range", "tendon_lengthspring", "actuator_lengthrange")},
        **{name: getattr(model, name)[1:] for name in ("geom_rbound", "geom_margin")},
        "patches": model.geom_friction[1:, 1:],
        "slide": np.array([*tail.range, *tail.qpos0, *tail.qpos_spring, *model.actuator_ctrlrange[0], data.ctrl[0]]),
        "coupling": data.efc_pos[:1],
    }
    return {name: length / unit for name, length in lengths.items()} | {
        "shares": model.body_mass / mass,
        "density": mass / unit**3,
        "gyration": np.sort(model.body_inertia) / mass / unit**2,
        "angles": np.array([*data.qpos[3:-1], *model.jnt_range[:-1].ravel(), *data.site_xmat.ravel()]),
        "friction": model.geom_friction[:, 0],
        "muscles' force": data.actuator_force[model.actuator_gaintype == mujoco.mjtGain.mjGAIN_MUSCLE],
    }


def test_size_keeps_every_dimensionless_quantity(seed):
    robot = generated(seed)
    before, after = (dimensionless(model_of(xml)) for xml in (robot, changed(robot, ("size", "*", 0.45 + 0.4 * seed))))
    for name, value in before.items():
        np.testing.assert_allclose(after[name], value, rtol=TOLERANCE, atol=TOLERANCE, err_msg=name)


@pytest.mark.skipif(not hasattr(mujoco.MjsFrame, "scaling"), reason="this MuJoCo cannot scale a frame")
def test_size_agrees_with_mujocos_own_scaling(seed):
    robot = generated(seed)
    framed = robot.replace('<body name="trunk"', '<frame scale="1.5" scaling="geometry"><body name="trunk"')
    framed = framed.replace("</worldbody>", "</frame></worldbody>")
    assert_same(changed(robot, ("size", "*", 1.5)), framed)
    assert_same(changed(framed, ("size", "*", 1 + 1e-10)), framed, 1e-4)  # a scaled frame is saved with six digits
