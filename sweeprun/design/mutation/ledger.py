"""What an evolved body's file keeps in `<custom>`: what its motors weigh, and how far it is from the first body."""

from typing import Any

import mujoco
import numpy as np

from sweeprun.design.inertia import Mass
from sweeprun.design.mounting import MOUNT, Mount, bought_motors, link_before, mounts_of, reweigh, store_numbers
from sweeprun.design.transmissions import joints_of_actuator
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import Body, plain_name
from sweeprun.task.model.drives import PREFIX
from sweeprun.task.model.strength import most_torque

# Factors on the first body's. The first two go on with a link's or a joint's name.
LENGTH, STRENGTH, SIZE = "sweeprun/length/", "sweeprun/strength/", "sweeprun/size/"
PRICE = "sweeprun/price/"  # the kilograms of a joint's motor at a strength of 1
_OF_A_JOINT = (STRENGTH, PRICE, MOUNT, PREFIX)
_MOTORS_SHARE = 0.25  # of the first body's mass
_MOST_OF_A_LINK = 0.5


def number(spec: Any, name: str, default: float = 1.0) -> float:
    return next((float(each.data[0]) for each in spec.numerics if each.name == name), default)


def worth(spec: Any, joint: str) -> float:
    """The kilograms of its motor, by its torque. 0 for one from a data sheet."""
    return number(spec, PRICE + joint, 0.0) * number(spec, STRENGTH + joint)


def has_a_guessed_mass(model: mujoco.MjModel, joint: str) -> bool:
    return bool(mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, PRICE + joint) >= 0)


def weigh_motors(spec: Any, body: Body) -> None:
    """Motors of unknown mass are taken to be a share of the body's, each by its torque. No link's mass changes."""
    model, torques = body.model, dict[int, float]()
    bought, mounts = bought_motors(model), mounts_of(model)
    for each in actuators_of(model):
        for joint in joints_of_actuator(each) & {*body.limb_joints}:
            torques[joint] = torques.get(joint, 0.0) + most_torque(each)
    if not all(0 < torque < np.inf for torque in torques.values()):
        torques = dict.fromkeys(torques, 1.0)
    links = [link_before(model, joint) for joint in torques]
    for joint in torques:
        mount = mounts.get(joint, Mount(armature=model.dof_armature[model.jnt_dofadr[joint]]))
        name, link = plain_name(model, "joint", joint), link_before(model, joint)
        if mount.mass or worth(spec, name):
            continue
        price = _MOTORS_SHARE * body.mass * torques[joint] / sum(torques.values())
        held = min(price, _MOST_OF_A_LINK * model.body_mass[link] / links.count(link))
        is_from_a_sheet = joint in bought or mount.ratio != 1  # and so comes in no other strength
        store_numbers(spec, PRICE + name, (0.0 if is_from_a_sheet else price,))
        store_numbers(spec, MOUNT + name, mount._replace(mass=held, replaces=held))


def set_motor_masses(spec: Any, model: mujoco.MjModel, masses: dict[int, float]) -> None:
    """By joint. The motors' point masses must be off."""
    mounts, links = mounts_of(model), dict[int, Mass]()
    for joint in sorted(masses.keys() & mounts.keys()):
        old, link = mounts[joint], link_before(model, joint)
        new = old._replace(mass=masses[joint], replaces=min(old.replaces, masses[joint]))
        store_numbers(spec, MOUNT + plain_name(model, "joint", joint), new)
        if new.spread < old.spread:
            mass = links.get(link, Mass.of(model, link))
            links[link] = mass.times(max(1e-3, 1 - (old.spread - new.spread) / mass.mass))
    if links:
        reweigh(spec, model, links)


def entries(spec: Any, links: list[str], joints: list[str]) -> list[Any]:
    names = {LENGTH + link for link in links} | {kind + joint for kind in _OF_A_JOINT for joint in joints}
    return [each for each in spec.numerics if each.name in names]


def copy_entries(spec: Any, originals: list[Any], suffix: str, first_joints: list[str]) -> None:
    """A new motor weighs all that it is worth. What the copied links do not hold of that becomes a point."""
    for name, numbers in [(each.name, tuple(each.data)) for each in originals]:
        if name.startswith(MOUNT):
            joint, old = name.removeprefix(MOUNT), Mount(*numbers)
            held = 0.0 if joint in first_joints else old.spread
            numbers = old._replace(mass=max(old.mass, worth(spec, joint)), replaces=held)
        store_numbers(spec, name + suffix, numbers)


def size_for(spec: Any, body: Body, most_mass: float) -> float:
    """Of the first body's: the largest, up to 1, at which it weighs no more. Its motors keep their mass."""
    mounts = mounts_of(body.model).values()
    left, frame = most_mass - sum(each.mass for each in mounts), body.mass - sum(each.spread for each in mounts)
    return min(1.0, number(spec, SIZE) * float(np.cbrt(left / frame)))
