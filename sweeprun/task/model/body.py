"""Which part of a model is the robot, and how it is joined to the world."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from sweeprun import compat
from sweeprun.errors import NoMatch
from sweeprun.task.model.actuators import actuators_in_use
from sweeprun.values import listed

FREE, BALL, SLIDE, HINGE = (
    int(getattr(mujoco.mjtJoint, f"mjJNT_{kind}")) for kind in ("FREE", "BALL", "SLIDE", "HINGE")
)
_POSITIONS = {FREE: 7, BALL: 4, SLIDE: 1, HINGE: 1}
_TINY = 1e-6


def _bodies_on_tendon(model: mujoco.MjModel, tendon: int) -> list[int]:
    wraps = range(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    owners = {int(mujoco.mjtWrap.mjWRAP_JOINT): model.jnt_bodyid, int(mujoco.mjtWrap.mjWRAP_SITE): model.site_bodyid}
    return [owners[kind][model.wrap_objid[wrap]] for wrap in wraps if (kind := int(model.wrap_type[wrap])) in owners]


def _bodies_driven_by(model: mujoco.MjModel, actuator: int) -> list[int]:
    kinds, (target, second) = mujoco.mjtTrn, model.actuator_trnid[actuator]
    kind = kinds(int(model.actuator_trntype[actuator]))  # a numpy integer is never `in` a tuple of these
    if kind == kinds.mjTRN_BODY:
        return [target]
    if kind == kinds.mjTRN_TENDON:
        return _bodies_on_tendon(model, target)
    # An orientation servo works between two sites, or else on a ball joint.
    if kind in (kinds.mjTRN_SITE, kinds.mjTRN_SLIDERCRANK) or (
        int(kind) == compat.constant("mjtTrn", "mjTRN_SO3") and second >= 0
    ):
        return [model.site_bodyid[site] for site in (target, second) if site >= 0]
    return [model.jnt_bodyid[target]]


def equalities(model: mujoco.MjModel, *kinds: str) -> dict[int, list[int]]:
    """Those that are active and of these kinds, such as "WELD", with the bodies that each joins."""
    found = {}
    for equality in np.flatnonzero(model.eq_active0).tolist():
        kind = mujoco.mjtEq(int(model.eq_type[equality])).name.removeprefix("mjEQ_")
        ends = [int(end) for end in (model.eq_obj1id[equality], model.eq_obj2id[equality]) if end >= 0]
        if kind not in kinds:
            continue
        if kind == "TENDON":
            ends = [body for tendon in ends for body in _bodies_on_tendon(model, tendon)]
        elif kind == "JOINT":
            ends = model.jnt_bodyid[ends].tolist()
        elif model.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE:
            ends = model.site_bodyid[ends].tolist()
        found[equality] = ends
    return found


def _joined_bodies(model: mujoco.MjModel) -> Iterator[list[int]]:
    """The bodies of each equality and of each flex."""
    yield from equalities(model, "CONNECT", "WELD", "JOINT", "TENDON").values()
    for flex in range(model.nflex):
        vertices = model.flex_vertbodyid[model.flex_vertadr[flex] :][: model.flex_vertnum[flex]]
        nodes = model.flex_nodebodyid[model.flex_nodeadr[flex] :][: model.flex_nodenum[flex]]
        yield [body for body in (*vertices, *nodes) if body >= 0]


def _robots_trees(model: mujoco.MjModel) -> list[int]:
    def trees_of(bodies: list[int]) -> set[int]:
        return set(model.body_treeid[bodies].tolist()) - {-1}

    actuators = actuators_in_use(model) or range(compat.actuator_count(model))
    trees = trees_of([body for actuator in actuators for body in _bodies_driven_by(model, actuator)])
    joins = [trees_of(bodies) for bodies in _joined_bodies(model)]
    while more := {tree for join in joins if join & trees for tree in join} - trees:
        trees |= more
    return sorted(trees)


class Body:
    """The kinematic trees that have actuators, and those that an equality or a flex joins to them.

    All else in the model is scenery or a prop. "At rest" means at `qpos`, which is by default the file's own pose.
    """

    def __init__(self, model: mujoco.MjModel, qpos: Any = None, trees: Iterable[int] = ()) -> None:
        """`trees` are for a model that has no actuators yet."""
        self.model = model
        self._trees = _robots_trees(model) or list(trees)
        self.has_body: NDArray[np.bool_] = np.isin(model.body_treeid, self._trees)
        self.has_geom: NDArray[np.bool_] = self.has_body[model.geom_bodyid]
        self.has_dof: NDArray[np.bool_] = self.has_body[model.dof_bodyid]
        self.joints: list[int] = np.flatnonzero(self.has_body[model.jnt_bodyid]).tolist()
        self.mass = float(model.body_mass[self.has_body].sum())
        self.mass_shares: NDArray[np.float64] = model.body_mass * self.has_body / (self.mass or 1.0)
        self.rest = mujoco.MjData(model)
        if qpos is not None:
            self.rest.qpos[:] = qpos
        mujoco.mj_kinematics(model, self.rest)
        self.rest_height = float(self.centre(self.rest)[2])

    def centre(self, data: mujoco.MjData) -> NDArray[np.float64]:
        """The centre of mass, as of the last kinematics."""
        centre: NDArray[np.float64] = self.mass_shares @ data.xipos
        return centre

    def axis(self, joint: int) -> NDArray[np.float64]:
        """In the world's frame, at rest."""
        return np.array(self.rest.xaxis[joint])

    @cached_property
    def root_joints(self) -> list[int]:
        """Each tree's first joints, following a chain of bodies that only slide, as on a gantry."""
        model, joints = self.model, []
        for tree in self._trees:
            body = int(np.argmax(model.body_treeid == tree))
            own = np.flatnonzero(model.jnt_bodyid == body).tolist()
            joints += own
            while all(model.jnt_type[joint] == SLIDE for joint in own):
                children = np.flatnonzero(model.body_parentid == body)
                if len(children) != 1:
                    break
                body = int(children[0])
                own = np.flatnonzero(model.jnt_bodyid == body).tolist()
                joints += [joint for joint in own if not model.jnt_limited[joint]]
        return joints

    @cached_property
    def limb_joints(self) -> list[int]:
        """All of its joints but those."""
        return [joint for joint in self.joints if joint not in self.root_joints]

    def simulation(self) -> mujoco.MjData:
        """A new one, at rest, with its contacts and forces worked out."""
        data = mujoco.MjData(self.model)
        data.qpos[:] = self.rest.qpos
        mujoco.mj_forward(self.model, data)
        return data

    @cached_property
    def scratch(self) -> mujoco.MjData:
        """For trying other poses."""
        return mujoco.MjData(self.model)

    @cached_property
    def trunks(self) -> list[int]:
        """For each tree, the last body that its root joints move. The heaviest tree's comes first."""
        model = self.model
        last = {int(model.body_treeid[body]): int(body) for body in model.jnt_bodyid[self.root_joints]}
        return sorted(last.values(), key=lambda body: -model.body_subtreemass[body])

    @property
    def has_thrusters(self) -> bool:
        """Whether an actuator pushes on a site from outside, as a propeller does."""
        on_site = self.model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_SITE)
        return bool((on_site & (self.model.actuator_trnid[:, 1] < 0)).any())

    def can_travel_along(self, direction: Any) -> bool:
        kinds = self.model.jnt_type
        return any(
            kinds[joint] == FREE or (kinds[joint] == SLIDE and abs(self.axis(joint) @ direction) > _TINY)
            for joint in self.root_joints
        )

    def observed_positions(self) -> NDArray[np.intp]:
        """Indices into qpos: the robot's own, less those that say where on the ground it is."""
        model = self.model
        indices: list[int] = []
        for joint in self.joints:
            kind, start = model.jnt_type[joint], model.jnt_qposadr[joint]
            if kind == SLIDE and joint in self.root_joints and abs(self.axis(joint)[2]) < _TINY:
                continue
            indices += range(start + (2 if kind == FREE else 0), start + _POSITIONS[kind])
        return np.array(indices, dtype=np.intp)

    def observed_velocities(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.has_dof)

    @cached_property
    def length(self) -> float:
        """Its widest extent at rest along the trunk's axes, in metres."""
        if not self.has_geom.any():
            return float(self.model.stat.extent)
        axes = self.rest.xmat[self.trunks[0]].reshape(3, 3).T
        low, high = extents(self.model, self.rest, np.flatnonzero(self.has_geom), axes)
        return float((high.max(axis=0) - low.min(axis=0)).max())


def is_wheel(stance: Body, joint: int) -> bool:
    """Whether it turns without limit, and all that it carries is balanced about its axis."""
    model, data = stance.model, stance.rest
    if model.jnt_type[joint] != HINGE or model.jnt_limited[joint] or model.jnt_stiffness[joint]:
        return False
    mujoco.mj_comPos(model, data)
    link, anchor, axis = model.jnt_bodyid[joint], data.xanchor[joint], data.xaxis[joint]
    if ((model.body_weldid[model.body_parentid] == link) & (model.body_jntnum > 0)).any():
        return False
    # Its shape too, since many files put a link's mass at its joint.
    geoms = data.geom_xpos[model.body_weldid[model.geom_bodyid] == link]
    centres = np.array([data.subtree_com[link], geoms.mean(axis=0) if len(geoms) else anchor])
    mass, shape = np.linalg.norm(np.cross(centres - anchor, axis), axis=1) / stance.length
    return bool(mass < 0.005 and shape < 0.02)


def extents(model: mujoco.MjModel, data: mujoco.MjData, geoms: Any, axes: Any) -> tuple[Any, Any]:
    """Where each geom's bounding box begins and ends along each of the three `axes`."""
    turned, boxes = axes @ data.geom_xmat[geoms].reshape(-1, 3, 3), model.geom_aabb[geoms]
    centres = data.geom_xpos[geoms] @ axes.T + np.einsum("gij,gj->gi", turned, boxes[:, :3])
    reach = np.einsum("gij,gj->gi", np.abs(turned), boxes[:, 3:])
    return centres - reach, centres + reach


def plain_name(model: mujoco.MjModel, kind: str, index: int) -> str:
    try:
        return mujoco.mj_id2name(model, mujoco.mju_str2Type(kind), index) or ""
    except UnicodeDecodeError:
        return ""


def name_of(model: mujoco.MjModel, kind: str, index: int) -> str:
    """For a message, as in `joint 'knee'` or `actuator number 3`."""
    return f"{kind} {name!r}" if (name := plain_name(model, kind, index)) else f"{kind} number {index + 1}"


def fits(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.lower())


def matching(model: mujoco.MjModel, kind: str, among: Iterable[int], pattern: str, asker: str) -> list[int]:
    """Raises NoMatch, with the names that there are."""
    names = {index: plain_name(model, kind, index) for index in among}
    if found := [index for index, name in names.items() if fits(name, pattern)]:
        return found
    known = (
        listed([name for name in names.values() if name and not name.startswith("unnamed_")], 40)
        or "none has a name, so only * matches"
    )
    raise NoMatch(f"in {asker}, {pattern!r} matches no {kind}. Its names: {known}.")
