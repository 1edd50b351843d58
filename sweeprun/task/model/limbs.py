"""A robot's limbs, found from its joints and shapes, whichever way up it is."""

from typing import Any, NamedTuple

import numpy as np

from sweeprun.task.model.body import HINGE, Body, equalities, is_wheel
from sweeprun.task.model.feet import balls_by_link, chain_to

PARALLEL, _SLANTED = 0.9, 0.65  # cosines between two axes. The hips of some humanoids slant by 45 degrees
_SHORTEST = 0.15  # a thigh or a shin, as a share of both


class Limb(NamedTuple):
    """Places are in the world, at rest."""

    joints: list[int]  # from the trunk or the waist outwards, without a wheel's
    end: int  # its last link
    balls: Any  # of that link, as x, y, z and a radius. A wheel is one ball
    is_wheeled: bool
    bends: list[int]  # a hip, a knee and perhaps an ankle, which bend one way. Empty if it has no knee
    points: Any  # the anchors of those, or else of its last joint, and then its tip
    radius: float  # of its tip
    branches: tuple["Limb", ...] = ()  # its toes, and the other sides of its linkages

    @property
    def tip(self) -> Any:
        return self.points[-1]


def across(vectors: Any, axis: Any) -> Any:
    """Their lengths, seen along the axis."""
    return np.sqrt(np.maximum((vectors**2).sum(axis=-1) - (vectors @ axis) ** 2, 0))


def span(body: Body, limb: Limb) -> float:
    """Its length from its first joint, if it were straight."""
    points = np.vstack([body.rest.xanchor[limb.joints], limb.tip])
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum()) + limb.radius


def _tip(balls: Any, anchor: Any, axis: Any) -> Any:
    reach = across(balls[:, :3] - anchor, axis) + balls[:, 3]
    return balls[reach >= 0.98 * reach.max()].mean(axis=0)


def _limb(body: Body, joints: list[int], end: int, balls: Any) -> Limb:
    model, anchors, axes = body.model, body.rest.xanchor, body.rest.xaxis
    if is_wheeled := is_wheel(body, last := joints[-1]):
        offsets = balls[:, :3] - anchors[last]
        hub = anchors[last] + axes[last] * (offsets @ axes[last]).mean()
        joints, balls = joints[:-1], np.array([[*hub, (across(offsets, axes[last]) + balls[:, 3]).max()]])
    hinges, bends, longest = [joint for joint in joints if model.jnt_type[joint] == HINGE], [], 0.0
    for nth, hip in enumerate(hinges):
        parallel = [joint for joint in hinges[nth:] if abs(axes[joint] @ axes[hip]) > _SLANTED][:3]
        axis = axes[parallel[-1]]
        points = np.vstack([anchors[parallel], _tip(balls, anchors[parallel[-1]], axis)[:3]])
        sides = across(np.diff(points, axis=0), axis)[:2]
        # An ankle counts, or a wide foot would pass for a shin that bends sideways.
        if hip not in bends and sides.min() > _SHORTEST * sides.sum() and sides.min() * (len(parallel) - 1) > longest:
            bends, longest = parallel, sides.min() * (len(parallel) - 1)
    outer = bends or [(joints or [last])[-1]]
    tip = _tip(balls, anchors[outer[-1]], axes[outer[-1]] * (model.jnt_type[outer[-1]] == HINGE))
    return Limb(joints, end, balls, is_wheeled, bends, np.vstack([anchors[outer], tip[:3]]), tip[3])


def limbs_of(body: Body) -> list[Limb]:
    model, solids = body.model, balls_by_link(body)
    inner = {above for link in solids for above in chain_to(model, link)[1:]}
    chains = {
        end: [joint for joint in body.limb_joints if model.jnt_bodyid[joint] in chain]
        for end in solids.keys() - inner
        if (chain := chain_to(model, end))
    }
    followers = {int(model.eq_obj1id[each]) for each in equalities(model, "JOINT")}
    loops = [{*model.body_weldid[ends].tolist()} for ends in equalities(model, "CONNECT", "WELD").values()]

    def are_linked(first: int, second: int) -> bool:
        ours, theirs = ({*chain_to(model, end)} for end in (first, second))
        return any(loop & (ours - theirs) and loop & (theirs - ours) for loop in loops)

    found = []
    for end, chain in chains.items():
        # What it shares with another whole limb is a waist. Toes share a leg, but have too few joints to count.
        others = [{*other} for each, other in chains.items() if not (loops and are_linked(end, each))]
        waist = {joint for other in others if len(other - {*chain} - followers) >= 2 for joint in other}
        if own := [joint for joint in chain if joint not in waist]:
            found.append(_limb(body, own, end, solids[end]))
    # Ties go by place, so that the order of the file decides nothing.
    found.sort(key=lambda limb: (-round(span(body, limb), 6), *np.abs(limb.points[1]).round(6), *limb.points[1]))
    limbs: list[Limb] = []
    for limb in found:
        for nth, main in enumerate(limbs):
            parts = (main, *main.branches)
            if any({*limb.joints} & {*each.joints} or are_linked(limb.end, each.end) for each in parts):
                limbs[nth] = main._replace(branches=(*main.branches, limb))
                break
        else:
            limbs.append(limb)
    return limbs
