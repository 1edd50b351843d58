"""From a URDF to a robot that stands: a free root, motors, a floor and a stance."""

from collections.abc import Sequence
from typing import Any

import mujoco

from sweeprun.design.facing import off_centre, upright
from sweeprun.design.inertia import quaternion_of
from sweeprun.design.urdf.drives import add_drives
from sweeprun.design.urdf.links import Links
from sweeprun.design.urdf.loops import Linkage
from sweeprun.robot.reading import Reading
from sweeprun.task.model.body import Body, plain_name
from sweeprun.task.model.pose import find_pose
from sweeprun.task.model.soundness import overlaps
from sweeprun.task.model.stance import loop_gap, standing
from sweeprun.values import listed

_OPEN_LOOP = 2e-3  # of the robot's length


def exclude_overlaps(spec: Any, stance: Body) -> list[list[str]]:
    """Returns the names of those pairs of links."""
    pairs = [[plain_name(stance.model, "body", link) for link in pair] for pair in overlaps(stance)]
    for first, second in pairs:
        spec.add_exclude(bodyname1=first, bodyname2=second)
    return pairs


def _stand(spec: Any, notices: list[str]) -> Body:
    body = Body(spec.compile())
    stance = standing(body, find_pose(body))
    if (gap := loop_gap(body, stance.rest.qpos)) > _OPEN_LOOP * body.length:
        notices.append(
            f"A loop cannot close: it stays {1000 * gap:.2g} mm open, and will jam. Check where its ends are."
        )
    spec.add_key(name="home", qpos=stance.rest.qpos)
    spec.worldbody.first_body().pos = standing(body, body.model.qpos0.copy()).rest.qpos[:3]
    if pairs := exclude_overlaps(spec, stance):
        notices.append(f"Links that overlap at rest pass through each other: {listed(['/'.join(p) for p in pairs])}.")
    return stance


def _centre_root(spec: Any, stance: Body) -> None:
    """A CAD origin may be far to one side, and the root's motion then has no mirror image."""
    root = spec.worldbody.first_body()
    shift = off_centre(stance) * stance.rest.body(root.name).xmat[3:6]
    root.ipos -= shift
    if shift.any():  # so that an export still has the user's own frame
        root.add_site(name=f"{root.name}_origin", rgba=(0, 0, 0, 0))
    for each in (*root.geoms, *root.sites, *root.bodies):
        each.pos -= shift


def import_urdf(links: Links, reading: Reading, refitted: Sequence[str]) -> list[str]:
    """Finishes its spec, and returns what was repaired. `refitted` are patterns of joints that get other motors."""
    spec, linkage = links.spec, Linkage(links)
    given = reading.up, reading.forward, links.tree.placed, linkage.places()
    if linkage.loops:  # opening a folded one moves its feet
        linkage.close(upright(spec.compile(), *given)[0])
    turn, notices = upright(spec.compile(), *given)
    spec.worldbody.first_body().quat = quaternion_of(turn)
    if not spec.option.gravity[2]:  # it was given along the file's own up
        spec.option.gravity = turn @ spec.option.gravity
    add_drives(links, linkage, reading.passive, refitted)
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    stance = _stand(spec, notices)
    links.add_looks()
    _centre_root(spec, stance)
    return [*links.notices.sentences(), *notices]
