"""Props: things that a task puts in the world beside the robot, such as a box to push or a hurdle."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.errors import InvalidRobot
from sweeprun.task.locomotor.terrain import CONTACT_SETTINGS, add_geom, turn_along
from sweeprun.task.model.body import Body, extents
from sweeprun.task.model.ground import NO_GROUND, SCRATCH_SIZE, axes_along, find_ground, ground_height
from sweeprun.task.model.posture import start_in_python

_DEEPEST = 0.01  # of the robot's length
_SHAPES = ("box", "sphere", "cylinder", "capsule", "ellipsoid")


class Prop(NamedTuple):
    """A body of one geom. It collides with all that the robot or the ground does."""

    name: str
    shape: str
    size: Sequence[float]  # as MuJoCo takes it: half lengths and radii
    at: Sequence[float]  # ahead of the robot's start, to its left, and the gap between the prop and the ground
    mass: float = 0.0  # without one it is fixed, and counts as ground
    friction: float = 0.5  # against all that it touches
    rgba: Sequence[float] = (0.25, 0.5, 0.8, 1)

    def fault(self) -> str | None:
        if self.shape not in _SHAPES:
            return f"its shape must be one of {', '.join(_SHAPES)}, not {self.shape!r}"
        if np.shape(self.at) != (3,):
            return "`at` needs three numbers: ahead, left and above"
        numbers = np.r_[self.size, self.at, self.mass, self.friction]
        is_sound = np.isfinite(numbers).all() and np.min(self.size) > 0 and min(self.mass, self.friction) >= 0
        return None if is_sound else "its size must be above 0, and its mass and friction 0 or more"


def _alone(prop: Prop) -> mujoco.MjModel:
    """In a model of its own, where no default of the robot's file applies."""
    spec, kind = mujoco.MjSpec(), getattr(mujoco.mjtGeom, f"mjGEOM_{prop.shape.upper()}")
    spec.worldbody.add_body().add_geom(type=kind, size=np.resize(prop.size, 3), mass=1)
    return spec.compile()


def _position(prop: Prop, stance: Body, heading: Any, half_sizes: Any) -> Any:
    """Over the highest ground under it. Where there is none, that is the height of the robot's lowest point."""
    axes, ground = axes_along(heading), find_ground(stance, heading)
    sim, _state = start_in_python(stance, stance.rest, SCRATCH_SIZE)
    centre = stance.centre(stance.rest) + np.array(prop.at[:2]) @ axes[:2]
    under = (centre + (half_sizes[:2] * way) @ axes[:2] for way in itertools.product(np.linspace(-1, 1, 5), repeat=2))
    level = max(ground_height(ground, sim, sim.state, *point) for point in under)
    if level == NO_GROUND:
        level = extents(stance.model, stance.rest, np.flatnonzero(stance.has_geom), axes)[0][:, 2].min()
    return (*centre[:2], level + prop.at[2] + half_sizes[2])


def _mass_scale(spec: mujoco.MjSpec) -> float:
    """By which `settotalmass` multiplies every mass."""
    if spec.compiler.settotalmass <= 0:
        return 1.0
    unscaled = spec.copy()
    unscaled.compiler.settotalmass = -1
    return float(spec.compiler.settotalmass / unscaled.compile().body_mass.sum())


def add_props(spec: mujoco.MjSpec, stance: Body, heading: Any, props: Sequence[Prop]) -> Body:
    """To the spec that `stance` was compiled from. They come last, so the robot's indices keep their meaning."""
    model, scale, geoms = stance.model, _mass_scale(spec), compat.geoms_by_id(spec)
    bits = int(np.bitwise_or.reduce([1, *model.geom_contype, *model.geom_conaffinity]))
    # What collides only through pairs, as the feet and floors of files for fast simulators do.
    paired = [geom for geom in {*model.pair_geom1, *model.pair_geom2} if not model.geom_contype[geom]]
    paired = sorted(geom for geom in paired if not model.geom_conaffinity[geom])
    for prop in props:
        if any(each.name == prop.name for each in (*spec.bodies, *spec.geoms)):
            raise InvalidRobot(f"it has a body or geom named {prop.name!r}, as a prop of the task is. Rename it.")
        alone, mass = _alone(prop), prop.mass / scale or 1e-12
        place = _position(prop, stance, heading, alone.geom_aabb[0, 3:])
        body = spec.worldbody.add_body(name=prop.name, pos=place, quat=turn_along(heading))
        body.explicitinertial, body.ipos, body.mass, body.inertia = True, (0, 0, 0), mass, mass * alone.body_inertia[1]
        if prop.mass:
            body.add_freejoint()
        contact = compat.settings_of(mujoco.MjSpec().default.geom, CONTACT_SETTINGS)
        contact |= {"contype": bits, "conaffinity": bits, "priority": model.geom_priority.max() + 1}
        contact["friction"][0] = prop.friction
        shape = {"type": mujoco.mjtGeom(int(alone.geom_type[0])), "size": alone.geom_size[0], "mass": mass}
        add_geom(body, name=prop.name, rgba=prop.rgba, **shape, **contact)
        for geom in (geom for geom in paired if prop.mass or stance.has_geom[geom]):
            pair = spec.add_pair(geomname1=prop.name, geomname2=geoms[geom].name, condim=3)
            pair.friction[:2] = prop.friction
        spec.compiler.settotalmass += prop.mass * (spec.compiler.settotalmass > 0)
    for key in list(spec.keys):  # they lack the props' joints, and the stance has been taken from them already
        compat.delete_from(spec, key)
    whole = spec.compile()
    among = Body(whole, np.append(stance.rest.qpos, whole.qpos0[model.nq :]))
    _refuse_overlaps(among, [prop.name for prop in props if prop.mass])
    return among


def _refuse_overlaps(stance: Body, names: list[str]) -> None:
    """The robot would start on top of it."""
    model, data = stance.model, copy.copy(stance.rest)
    mujoco.mj_collision(model, data)
    inside = data.contact.geom[data.contact.dist < -_DEEPEST * stance.length]
    for name in (name for name in names if stance.has_geom[inside[(inside == model.geom(name).id).any(axis=1)]].any()):
        raise InvalidRobot(f"the task's prop {name!r} starts inside it. Place that by `robot.stance.length`.")
