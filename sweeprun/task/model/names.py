"""Names for a model's parts that do not depend on the order in which its file lists them.

A part with no name of its own is called after what it belongs to. Parts that would then share a name are numbered
by where they are.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.task.kernels.primitives import places
from sweeprun.task.model.body import BALL, FREE, HINGE, SLIDE, plain_name

_KINDS = {FREE: "free", BALL: "ball", SLIDE: "slide", HINGE: "hinge"}
_CHILD = ".child"
Sites = dict[str, list[float]]  # for each body that is called after its parent: where it is on that, and how it points


def numbered(name: str, count: int) -> list[str]:
    return [name] if count == 1 else [f"{name}[{nth}]" for nth in range(count)]


def _told_apart(names: Sequence[str], traits: Any) -> list[str]:
    sharing, unique = defaultdict(list), list(names)
    for index in sorted(range(len(names)), key=lambda index: np.hstack(traits[index]).round(6).tolist()):
        sharing[names[index]].append(index)
    for name, indices in sharing.items():
        for nth, index in enumerate(indices if len(indices) > 1 else (), 1):
            unique[index] = f"{name}#{nth}"
    return unique


def _by_parent(sites: Sites) -> defaultdict[str, list[str]]:
    children = defaultdict(list)
    for name in sites:
        children[name.rpartition(_CHILD)[0]].append(name)
    return children


def translator(theirs: Sites, ours: Sites) -> Callable[[str], str]:
    """From a relative's names to ours. A limb more or less renumbers unnamed siblings, so the nearest are paired."""
    meaning, candidates = dict[str, str](), _by_parent(ours)
    for parent, children in _by_parent(theirs).items():
        pairs, taken = product(children, candidates[meaning.get(parent, parent)]), dict[str, str]()
        for their, our in sorted(pairs, key=lambda pair: (math.dist(theirs[pair[0]], ours[pair[1]]), pair)):
            if their not in taken and our not in taken.values():
                taken[their] = our
        meaning |= {child: taken.get(child, f"its {child}") for child in children}
    pattern = re.compile("|".join(map(re.escape, sorted(meaning, key=len, reverse=True))))
    return lambda name: pattern.sub(lambda found: meaning.get(found[0], ""), name)


class Names:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._data)
        mujoco.mj_comPos(model, self._data)
        self.bodies = self._name_bodies()
        self.joints = _told_apart([*map(self._joint, range(model.njnt))], model.jnt_pos)
        self.actuators = self._name_actuators()
        self.controls = self.of_field("ctrl")

    def _name_bodies(self) -> list[str]:
        model, data, names = self._model, self._data, ["world"] * self._model.nbody
        for parent in range(model.nbody):  # each comes before its children
            children = [child for child in np.flatnonzero(model.body_parentid == parent).tolist() if child]
            own = [plain_name(model, "body", child) or self._body(child, names[parent]) for child in children]
            # The way that a limb points does not change with its length.
            ways = data.xipos[children] - data.xpos[children]
            ways /= np.maximum(np.linalg.norm(ways, axis=1, keepdims=True), 1e-9)
            traits = np.hstack([model.body_pos[children], ways.round(3), data.subtree_com[children]])
            for child, name in zip(children, _told_apart(own, traits), strict=True):
                names[child] = name
        return _told_apart(names, data.xipos)

    def _body(self, body: int, parent: str) -> str:
        joints = [plain_name(self._model, "joint", j) for j in np.flatnonzero(self._model.jnt_bodyid == body).tolist()]
        return f"{min(filter(None, joints))}.body" if any(joints) else parent + _CHILD

    def sites(self) -> Sites:
        data, parents = self._data, self._model.body_parentid
        ways = data.subtree_com - data.xpos
        ways /= np.maximum(np.linalg.norm(ways, axis=1, keepdims=True), 1e-9)
        rows = zip(self.bodies, parents, np.hstack([data.xpos - data.xpos[parents], ways]).round(4), strict=True)
        return {name: row.tolist() for name, parent, row in rows if name.startswith(self.bodies[parent] + _CHILD)}

    def _joint(self, joint: int) -> str:
        model, kind = self._model, int(self._model.jnt_type[joint])
        axis = "_" + "xyz"[np.abs(model.jnt_axis[joint]).argmax()] if kind in (SLIDE, HINGE) else ""
        return plain_name(model, "joint", joint) or f"{self.bodies[model.jnt_bodyid[joint]]}.{_KINDS[kind]}{axis}"

    def _driven_by(self, actuator: int) -> str:
        model, kinds = self._model, mujoco.mjtTrn
        kind, (target, second) = int(model.actuator_trntype[actuator]), map(int, model.actuator_trnid[actuator])
        if kind == int(kinds.mjTRN_BODY):
            return self.bodies[target]
        if kind == int(kinds.mjTRN_TENDON):
            return plain_name(model, "tendon", target)
        is_on_a_site = kind == int(kinds.mjTRN_SITE) or second >= 0
        return plain_name(model, "site", target) if is_on_a_site else self.joints[target]

    def _name_actuators(self) -> list[str]:
        """After what each drives, so that a joint's action is the same one whichever motor is fitted."""
        model, indices = self._model, range(compat.actuator_count(self._model))
        driven = [*map(self._driven_by, indices)]
        names = [
            f"{target}:{plain_name(model, 'actuator', index)}" if driven.count(target) > 1 else target
            for index, target in enumerate(driven)
        ]
        gears = [model.actuator_gear[compat.output_of(model, index)] for index in indices]
        return _told_apart(names, [*zip(gears, model.actuator_biasprm, model.actuator_gainprm, strict=True)])

    @property
    def control_ranks(self) -> Any:
        """Each control's place in the order of their names. Random numbers dealt out by it ignore the file's order."""
        return np.argsort(np.argsort(self.controls))

    def of_field(self, field: str) -> list[str]:
        """For each number in a field of MjData, which has rows for joints, actuators or bodies."""
        counts: Any
        model, array = self._model, getattr(self._data, field)
        if field == "ctrl":
            owners, counts = self.actuators, [len(compat.controls_of(model, i)) for i in range(len(self.actuators))]
        elif field == "qpos":
            owners, counts = self.joints, np.diff([*model.jnt_qposadr, model.nq])
        elif field == "qvel" or field.startswith("qfrc_"):
            owners, counts = self.joints, np.diff([*model.jnt_dofadr, model.nv])
        elif field == "act":
            owners, counts = self.actuators, model.actuator_actnum
        else:
            owners, counts = self.bodies, np.full(model.nbody, array[0].size)
        return [name for owner, count in zip(owners, counts, strict=True) for name in numbered(owner, count)]

    def at_places(self, at: Any, fields: Sequence[str]) -> list[str]:
        """Of the numbers at these `places`, which lie in those fields."""
        names = {
            place: f"{field}/{name}"
            for field in fields
            for place, name in zip(places(self._data, field).ravel().tolist(), self.of_field(field), strict=True)
        }
        return [names[place] for place in at.tolist()]
