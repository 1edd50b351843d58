"""What fitted motors weigh, and where. A robot's file keeps this in `<custom>`, so that no later change scales it."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.design.inertia import Mass, by_id, fix_masses
from sweeprun.errors import InvalidRobot, NoMatch
from sweeprun.task.model.body import Body, name_of, plain_name
from sweeprun.task.model.drives import ratings_of

MOUNT = "sweeprun/mount/"  # then the joint's name


class Mount(NamedTuple):
    """Where in its link the replaced motor sat is not known, so a motor is spread as the link is, up to that mass.

    What it weighs beyond that is a point at the joint.
    """

    mass: float = 0.0  # 0 if it is not known
    replaces: float = 0.0
    ratio: float = 1.0
    armature: float = 0.0  # the joint's, before it had this motor

    @property
    def spread(self) -> float:
        return min(self.mass, self.replaces)


def mounts_of(model: mujoco.MjModel) -> dict[int, Mount]:
    """By joint."""
    numerics = {plain_name(model, "numeric", index): index for index in range(model.nnumeric)}
    found = {joint: numerics.get(MOUNT + plain_name(model, "joint", joint)) for joint in range(model.njnt)}
    return {joint: Mount(*model.numeric(index).data.tolist()) for joint, index in found.items() if index is not None}


def bought_motors(model: mujoco.MjModel) -> set[int]:
    """The joints whose motor is from a data sheet. A URDF's efforts have no mass, heat or corner."""
    names = {name for name, each in ratings_of(model).items() if each.corner_speed or each.continuous or each.heat}
    rated = {joint for joint in range(model.njnt) if plain_name(model, "joint", joint) in names}
    return rated | {joint for joint, mount in mounts_of(model).items() if mount.mass}


def require_weighed_motors(model: mujoco.MjModel) -> None:
    for joint in sorted(bought_motors(model) - mounts_of(model).keys()):
        raise NoMatch(
            f"the file does not say what the motor of {name_of(model, 'joint', joint)} weighs, so its mass would come "
            "out wrong. Make it again from the robot that it came from, with --motors."
        )


def store_numbers(spec: Any, name: str, numbers: tuple[float, ...]) -> None:
    for old in [each for each in spec.numerics if each.name == name]:
        compat.delete_from(spec, old)
    spec.add_numeric(name=name, data=list(numbers), size=len(numbers))


def link_before(model: mujoco.MjModel, joint: int) -> int:
    return int(model.body_parentid[model.jnt_bodyid[joint]])


def reweigh(spec: Any, model: mujoco.MjModel, masses: dict[int, Mass]) -> None:
    fix_masses(spec, model)
    links = by_id(spec, model, "body")
    for link, mass in masses.items():
        mass.write(links[link])


def spread_motors(model: mujoco.MjModel) -> Any:
    """By link, how much of its mass is motors."""
    motors = np.zeros(model.nbody)
    for joint, mount in mounts_of(model).items():
        motors[link_before(model, joint)] += mount.spread
    return motors


def outweighed(model: mujoco.MjModel, link: int) -> InvalidRobot:
    name = name_of(model, "body", link)
    return InvalidRobot(f"the motors that are replaced weigh more than {name}. Lower `replaces`.")


def require_within_links(model: mujoco.MjModel, motors: Any) -> None:
    """A link may be all motor, within the six digits that a file may have."""
    for link in np.flatnonzero(motors[1:] > model.body_mass[1:] * (1 + 1e-5)) + 1:
        raise outweighed(model, int(link))


def grown(model: mujoco.MjModel, growths: dict[int, float]) -> dict[int, float]:
    """The factor on each link's whole mass, when all of it but its motors grows. The points must be off."""
    require_within_links(model, motors := spread_motors(model))
    return {
        link: 1 + (growth - 1) * max(0.0, 1 - motors[link] / model.body_mass[link])
        for link, growth in growths.items()
        if model.body_mass[link] > 0
    }


def add_points(spec: Any, sign: int) -> None:
    """Puts each motor's point mass on its link, or with a sign of -1 takes it off."""
    if not any(each.name.startswith(MOUNT) and Mount(*each.data).mass for each in spec.numerics):
        return
    model, masses = spec.compile(), dict[int, Mass]()
    rest = Body(model).rest
    for joint, mount in mounts_of(model).items():
        if (point := mount.mass - mount.spread) and (link := link_before(model, joint)):
            place = (rest.xanchor[joint] - rest.xpos[link]) @ rest.xmat[link].reshape(3, 3)
            masses[link] = masses.get(link, Mass.of(model, link)).with_point(sign * point, place)
    if masses:
        reweigh(spec, model, masses)
