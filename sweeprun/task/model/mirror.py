"""A body's left-right mirror: which joint and control stands for which, found from the model and proved on physics."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.kernels.primitives import Doubles, Integers, doubles, integers, places
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import BALL, FREE, Body, name_of

_SAME_PLACE = 0.03  # as a share of the body's length
# A real trunk's centre of mass is a little to one side, and contacts magnify that.
_MOST_ERROR, _MOST_UNEQUAL = 0.2, 0.07
_TRIALS, _CONTROL_STEPS, _NUDGE = 9, 3, 0.1
# Limbs that lie in one plane are their own mirror images too. The pairing that swaps them is the useful one.
_SELF_COST = 1e-3
_ON_BODIES = {
    "cinert": (1, 1, 1, -1, 1, -1, 1, -1, 1, 1),
    "cvel": (-1, 1, -1, 1, -1, 1),
    "cfrc_ext": (-1, 1, -1, 1, -1, 1),
}


class NoMirror(Exception):
    """Its text says why."""


class Swap(NamedTuple):
    """A signed permutation about a centre."""

    sources: Integers
    signs: Doubles
    centre: Doubles

    def __call__(self, values: Any) -> Any:
        return self.centre + self.signs * (values - self.centre)[..., self.sources]

    @classmethod
    def in_place(cls, signs: Any) -> "Swap":
        return cls(np.arange(len(signs)), doubles(signs), np.zeros(len(signs)))

    @classmethod
    def joined(cls, swaps: list["Swap"]) -> "Swap":
        starts = np.cumsum([0, *(swap.sources.size for swap in swaps[:-1])])
        sources, signs, centres = zip(*swaps, strict=True)
        return cls(integers(*map(np.add, sources, starts)), doubles(*signs), doubles(*centres))

    def each_as(self, signs: Any) -> "Swap":
        """Where each of its elements is a vector, whose own numbers change by these signs."""
        width = len(signs)
        sources = integers(width * self.sources[:, None] + np.arange(width))
        return Swap(sources, doubles(np.tile(signs, self.sources.size)), np.zeros(sources.size))


class Symmetry(NamedTuple):
    """All that a learner needs of a mirror."""

    observation: Swap
    action: Swap


def _cheapest_pairs(costs: Any) -> Any:
    """The rows, and each one's partner, which may be itself. The cheapest pair that is still free is taken first."""
    rows, partners = np.arange(len(costs)), np.full(len(costs), -1)
    for first, second in zip(*np.unravel_index(costs.argsort(axis=None, kind="stable"), costs.shape), strict=True):
        if partners[first] < 0 and partners[second] < 0:
            partners[first], partners[second] = second, first
    return rows, partners


class Mirror:
    """About the upright plane along `heading`. `begin` puts a simulation at the stance, and `act` sets its controls."""

    def __init__(
        self,
        stance: Body,
        heading: Any,
        frame_skip: int,
        begin: Callable[[mujoco.MjData], None],
        act: Callable[[mujoco.MjData, Any], None],
    ) -> None:
        self._stance, self._frame_skip, self._begin, self._act = stance, frame_skip, begin, act
        self._data, self._rest = mujoco.MjData(stance.model), mujoco.MjData(stance.model)
        begin(self._rest)
        mujoco.mj_forward(stance.model, self._rest)
        left = np.array([-heading[1], heading[0], 0.0])
        self._reflection = np.eye(3) - 2 * np.outer(left, left)
        self._partners = self._pair_joints()
        self._on_dofs = self._dof_matrix()
        self.action = self._pair_controls()
        if (self.action.sources == np.arange(self.action.sources.size)).all() and (self.action.signs > 0).all():
            raise NoMirror("it has no left and right limbs")
        if (error := self._error()) > _MOST_ERROR:
            raise NoMirror(f"its two sides move differently, by {error:.0%}")

    def _match(self, points: list[Any], traits: list[Any]) -> tuple[Integers, Doubles]:
        """For each row, the one whose mirror image is most like it, and how far off that is."""
        origin = self._rest.xpos[self._stance.trunks[0]]
        offsets = [(each - origin) / self._stance.length for each in points]
        mirrored = np.column_stack([*(each @ self._reflection for each in offsets), *traits])
        costs = np.abs(np.column_stack([*offsets, *traits])[:, None] - mirrored).max(axis=-1)
        rows, partners = _cheapest_pairs(costs + _SELF_COST * np.eye(len(costs)))
        return partners, costs[rows, partners]

    def _depths(self) -> Any:
        depths = np.zeros(self._stance.model.nbody)
        for body, parent in enumerate(self._stance.model.body_parentid[1:], 1):
            depths[body] = depths[parent] + self._stance.model.body_jntnum[body]
        return depths

    def _pair_joints(self) -> dict[int, int]:
        stance, model, rest = self._stance, self._stance.model, self._rest
        partners, limbs = {joint: joint for joint in stance.joints}, integers(stance.limb_joints)
        if not limbs.size:
            return partners
        bodies = model.jnt_bodyid[limbs]
        order = self._depths()[bodies] + 100 * (limbs - model.body_jntadr[bodies])
        traits = [order, model.jnt_type[limbs], model.body_subtreemass[bodies] / stance.mass]
        # A hinge may be anchored anywhere along its axis.
        centres, axes = rest.subtree_com[bodies], rest.xaxis[limbs] * (model.jnt_type[limbs] != BALL)[:, None]
        anchors = rest.xanchor[limbs] + axes * ((centres - rest.xanchor[limbs]) * axes).sum(axis=1, keepdims=True)
        found, errors = self._match([anchors, centres], traits)
        if errors.max() > _SAME_PLACE:
            raise NoMirror(f"{name_of(model, 'joint', limbs[errors.argmax()])} has no mirror image in the stance")
        return partners | dict(zip(limbs.tolist(), limbs[found].tolist(), strict=True))

    def _dof_matrix(self) -> Any:
        """From velocities or forces to their mirror images."""
        model, axes = self._stance.model, self._rest.cdof.copy()
        axes[axes[:, :3].any(axis=1), 3:] = 0
        mirrored = np.hstack([-axes[:, :3] @ self._reflection, axes[:, 3:] @ self._reflection])
        partners = [self._partners.get(joint, -1) for joint in model.dof_jntid.tolist()]
        return (axes @ mirrored.T) * np.equal.outer(partners, model.dof_jntid)

    def _push(self, action: Any) -> Any:
        """The actuators' forces after two steps, which an activation needs."""
        self._begin(self._data)
        self._act(self._data, action)
        mujoco.mj_step(self._stance.model, self._data)
        self._data.qpos[:], self._data.qvel[:] = self._rest.qpos, 0
        mujoco.mj_forward(self._stance.model, self._data)
        return self._data.qfrc_actuator * self._stance.has_dof

    def _pair_controls(self) -> Swap:
        count = self._stance.model.nu
        pushes = np.array([self._push(nudge) - self._push(-nudge) for nudge in _NUDGE * np.eye(count)])
        mirrored, sizes = pushes @ self._on_dofs.T, np.linalg.norm(pushes, axis=1)
        misses = [np.linalg.norm(pushes[:, None] - sign * mirrored[None], axis=-1) for sign in (1, -1)]
        costs = np.minimum(*misses) / np.maximum(np.add.outer(sizes, sizes), 1e-30)
        rows, partners = _cheapest_pairs(costs - 1e-9 * np.eye(count))
        if (wrong := np.flatnonzero(costs[rows, partners] > _MOST_UNEQUAL)).size:
            (owner,) = (each.index for each in actuators_of(self._stance.model) if wrong[0] in each.controls)
            raise NoMirror(f"{name_of(self._stance.model, 'actuator', owner)} has no twin of its strength")
        return Swap(partners, np.where(misses[0] <= misses[1], 1.0, -1.0)[rows, partners], np.zeros(count))

    def _velocities_after(self, actions: Any) -> Any:
        self._begin(self._data)
        for action in actions:
            self._act(self._data, action)
            mujoco.mj_step(self._stance.model, self._data, self._frame_skip)
        return self._data.qvel * self._stance.has_dof

    def _error(self) -> float:
        """From the first control step on, mirrored actions meet mirrored states. Each joint counts by its inertia."""
        weights, errors = np.sqrt(self._stance.model.dof_M0), []
        for actions in np.random.default_rng(0).uniform(-0.5, 0.5, (_TRIALS, _CONTROL_STEPS, self._stance.model.nu)):
            expected = self._on_dofs @ self._velocities_after(actions)
            found = self._velocities_after(self.action(actions))
            errors.append(np.linalg.norm(weights * (found - expected)) / (np.linalg.norm(weights * found) + 1e-30))
        return float(np.nan_to_num(np.median(errors), nan=1.0))

    @cached_property
    def _on_fields(self) -> dict[str, dict[int, tuple[int, float]]]:
        """By field of MjData and flat index: where its mirror image is, and its sign."""
        model, matrix = self._stance.model, self._on_dofs
        dofs = {int(i): (int(j), float(np.sign(matrix[i, j]))) for i, j in np.argwhere(np.abs(matrix) > 0.99)}

        def position(dof: int) -> int:
            joint = model.dof_jntid[dof]
            nth = dof - model.jnt_dofadr[joint]
            return int(model.jnt_qposadr[joint] + nth + (nth >= {FREE: 3, BALL: 0}.get(model.jnt_type[joint], 1)))

        positions = {position(i): (position(j), sign) for i, (j, sign) in dofs.items()}
        for joint, partner in self._partners.items():  # a quaternion's first number
            if (first := {FREE: 3, BALL: 0}.get(model.jnt_type[joint])) is not None:
                positions[int(model.jnt_qposadr[joint] + first)] = int(model.jnt_qposadr[partner] + first), 1.0
        owners, activations = {each.controls[0]: each.index for each in actuators_of(model)}, {}
        for control, owner in owners.items():
            if (twin := owners.get(self.action.sources[control])) is not None:
                for nth in range(min(model.actuator_actnum[[owner, twin]])):
                    ours, theirs = (model.actuator_actadr[[owner, twin]] + nth).tolist()
                    activations[ours] = theirs, float(self.action.signs[control])
        fields = {"qpos": positions, "qvel": dofs, "qfrc_actuator": dofs, "act": activations}
        fields["ctrl"] = dict(enumerate(zip(self.action.sources.tolist(), self.action.signs.tolist(), strict=True)))
        found, errors = self._match([self._rest.xipos], [self._depths(), model.body_mass / self._stance.mass])
        for field, signs in {**_ON_BODIES, "xipos": (1, 1, 1)}.items():
            swap = Swap(found, doubles(), doubles()).each_as(signs)
            fields[field] = {
                index: (int(source), float(sign))
                for index, (source, sign) in enumerate(zip(swap.sources, swap.signs, strict=True))
                if errors[index // len(signs)] <= _SAME_PLACE
            }
        return fields

    def on_places(self, at: Any) -> Swap:
        """Of the numbers at these `places`."""
        wanted, images = {int(place): nth for nth, place in enumerate(at)}, {}
        for field, pairs in self._on_fields.items() if wanted else ():
            where, centre = places(self._rest, field).ravel().tolist(), getattr(self._rest, field).ravel()
            for index, (source, sign) in pairs.items():
                if where[source] in wanted:
                    images[where[index]] = wanted[where[source]], sign, centre[index] * (field in ("qpos", "act"))
        if wanted.keys() - images.keys():
            raise NoMirror("the policy observes something that has no mirror image")
        sources, signs, centres = ([images[place][column] for place in wanted] for column in range(3))
        return Swap(integers(sources), doubles(signs), doubles(centres))
