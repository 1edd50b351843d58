"""Signs that a model is broken, though it loads: wrong units, misplaced mass, and parts that cannot move."""

from collections.abc import Iterator

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.errors import InvalidRobot
from sweeprun.flags import Caution
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import FREE, SLIDE, Body, equalities, extents, name_of
from sweeprun.task.model.feet import solid_geoms
from sweeprun.task.model.measures import geom_volume
from sweeprun.values import listed

_LONGEST_M = 50.0
_LEAST_TRAVEL_RAD = 0.12  # a whole turn, read as degrees, is just under this
_DEGREES = 14, 360  # real joints have up to two turns each way, and a far greater number stands for no limit
_JAMMED = 0.03  # of its length
_USUAL_DENSITY = 1000.0


def refuse_what_cannot_move(body: Body) -> None:
    model = body.model
    if not any(model.actuator_gear[compat.output_of(model, each.index)].any() for each in actuators_of(model)):
        raise InvalidRobot("no actuator can exert a force, since each has a gear of 0. Give them gears.")
    for equality, ends in equalities(model, "WELD").items():
        if body.has_body[ends].any() and (model.body_treeid[ends] < 0).any():
            weld = name_of(model, "equality", equality).replace("equality", "the weld", 1)
            raise InvalidRobot(f"it cannot travel, since {weld} holds it to the world. Remove that weld.")


def _wrong_units(body: Body) -> Iterator[Caution]:
    model = body.model
    if body.length > _LONGEST_M:
        size = f"It is {body.length:.0f} m long and weighs {body.mass:.2g} kg"
        yield Caution("suspect_model", f"{size}, so its lengths look like millimetres. MuJoCo reads metres.")
    driven = {each.joint or 0 for each in actuators_of(model) if each.is_on_a_hinge() and model.jnt_limited[each.joint]}
    travels, furthest = np.ptp(model.jnt_range, axis=1), np.abs(model.jnt_range).max(axis=1)
    stiff = [joint for joint in driven if travels[joint] < _LEAST_TRAVEL_RAD]
    if stiff and 2 * len(stiff) >= len(driven):
        travel = f"The {name_of(model, 'joint', stiff[0])} has only {travels[stiff[0]]:.2g} rad of travel"
        advice = 'Add <compiler angle="radian"/>.'
        yield Caution("suspect_range", f"{travel}, so radians seem to be read as degrees. {advice}")
    if wide := [joint for joint in driven if _DEGREES[0] <= furthest[joint] <= _DEGREES[1]]:
        limits = "{:g} to {:g} rad".format(*model.jnt_range[min(wide)])
        text = f"The {name_of(model, 'joint', min(wide))} has limits of {limits}, which look like degrees"
        yield Caution("suspect_range", f"{text}, so nothing stops it. Divide them by 57.3.")


def _misplaced_mass(body: Body) -> Iterator[Caution]:
    model, data, solid, far = body.model, body.rest, solid_geoms(body), []
    for link in np.unique(model.geom_bodyid[body.has_geom]).tolist():
        own = model.geom_bodyid == link
        low, high = extents(model, data, np.flatnonzero(own), np.eye(3))
        joints = data.xpos[[link, *np.flatnonzero(model.body_parentid == link)]]
        low, high = np.vstack([low, joints]).min(axis=0), np.vstack([high, joints]).max(axis=0)
        outside = np.linalg.norm(data.xipos[link] - data.xipos[link].clip(low, high))
        if model.body_mass[link] > 0 and outside > max(float(np.linalg.norm(high - low)), 0.3 * body.length):
            far.append(name_of(model, "body", link))
        volumes = {geom: geom_volume(model, geom) for geom in np.flatnonzero(own).tolist()}
        looks = max((geom for geom in volumes if not solid[geom]), key=volumes.__getitem__, default=None)
        # The model keeps no geom's mass. But a link that weighs what all its geoms would has no mass of its own.
        is_from_geoms = np.isclose(model.body_mass[link], _USUAL_DENSITY * sum(volumes.values()), rtol=1e-3)
        share = 0.0 if looks is None else _USUAL_DENSITY * volumes[looks] / body.mass
        if looks is not None and solid[own].any() and is_from_geoms and share > 0.5:
            text = f"The {name_of(model, 'geom', looks)} never collides, but is {share:.0%} of its mass."
            yield Caution("suspect_model", f'{text} If it is only for looks, give it mass="0".')
    if far:
        text = f"The centre of mass of {listed(far)} lies far outside that link."
        yield Caution("suspect_model", f"{text} An <inertial> pos is in its own body's frame.")


def _tied_root(body: Body) -> Iterator[Caution]:
    model = body.model
    for joint in body.root_joints:
        travels = model.jnt_type[joint] == FREE or (model.jnt_type[joint] == SLIDE and abs(body.axis(joint)[0]) > 0.5)
        if travels and model.jnt_stiffness[joint] > 0:
            text = "Its root joint has a spring, perhaps from a default class, which ties it to its start."
            yield Caution("suspect_model", f'{text} Write <freejoint/>, or give that joint stiffness="0".')


def check_soundness(body: Body) -> list[Caution]:
    return [*_wrong_units(body), *_misplaced_mass(body), *_tied_root(body)]


def overlaps(stance: Body) -> dict[tuple[int, int], float]:
    """The pairs of its own links that touch at rest, with how deep."""
    model, data, depths = stance.model, mujoco.MjData(stance.model), dict[tuple[int, int], float]()
    data.qpos[:] = stance.rest.qpos
    mujoco.mj_fwdPosition(model, data)
    for geoms, gap in zip(data.contact.geom, data.contact.dist, strict=True):
        if (geoms >= 0).all() and stance.has_geom[geoms].all() and gap < 0:
            first, second = sorted(model.geom_bodyid[geoms].tolist())
            depths[first, second] = max(-gap, depths.get((first, second), 0))
    return depths


def check_overlaps(stance: Body) -> list[Caution]:
    depths = overlaps(stance)
    if not depths or max(depths.values()) < _JAMMED * stance.length:
        return []
    pair = max(depths, key=depths.__getitem__)
    names = " and ".join(name_of(stance.model, "body", link) for link in pair)
    text = f"At rest, {names} are {1000 * depths[pair]:.0f} mm inside each other, and push each other apart."
    return [Caution("bad_start", f"{text} Move them apart, or <exclude> that pair.")]
