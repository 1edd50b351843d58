"""A link's mass, centre and inertia, for changing them in an MjSpec."""

import re
from typing import Any, NamedTuple

import mujoco
import numpy as np

from sweeprun.task.model.body import plain_name

_LISTS = {"body": "bodies"} | {k: f"{k}s" for k in ("joint", "geom", "site", "camera", "light", "tendon", "actuator")}
_UNNAMED = r"unnamed_\w+_by_sweeprun(~\d+)*"  # a copy has a suffix


def matrix_of(quaternion: Any) -> Any:
    mujoco.mju_quat2Mat(matrix := np.zeros(9), np.array(quaternion) / np.linalg.norm(quaternion))
    return matrix.reshape(3, 3)


def quaternion_of(matrix: Any) -> Any:
    mujoco.mju_mat2Quat(quaternion := np.zeros(4), np.ravel(matrix).astype(float))
    return -quaternion if quaternion[0] < 0 else quaternion


def by_id(spec: Any, model: mujoco.MjModel, kind: str) -> dict[int, Any]:
    """The spec's elements, all of which `name_everything` has named, by their places in its compiled model."""
    named = {element.name: element for element in getattr(spec, _LISTS[kind])}
    return {index: named[name] for index in range(len(named)) if (name := plain_name(model, kind, index)) in named}


def name_everything(spec: Any) -> None:
    for kind, field in _LISTS.items():
        for number, element in enumerate(getattr(spec, field)):
            element.name = element.name or f"unnamed_{kind}_{number}_by_sweeprun"


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(_UNNAMED, name))


def without_added_names(xml: str) -> str:
    return re.sub(f' name="{_UNNAMED}"', "", xml)


class Mass(NamedTuple):
    """In the link's frame."""

    mass: float
    centre: Any
    spread: Any  # the second moments about its centre, which stretch as lengths do
    axes: Any  # its principal axes when it was read. A rod has many, and a fluid's drag depends on which

    @classmethod
    def of(cls, model: mujoco.MjModel, link: int) -> "Mass":
        moments, turn = model.body_inertia[link], matrix_of(model.body_iquat[link])
        spread = turn @ np.diag(moments.sum() / 2 - moments) @ turn.T
        return cls(float(model.body_mass[link]), model.body_ipos[link].copy(), spread, turn)

    def times(self, factor: float) -> "Mass":
        return self._replace(mass=self.mass * factor, spread=self.spread * factor)

    def with_point(self, mass: float, place: Any) -> "Mass":
        total, away = self.mass + mass, place - self.centre
        if total <= 1e-9 * abs(mass):  # the point was all that it had
            return self.times(0.0)
        spread = self.spread + np.outer(away, away) * mass * self.mass / total
        return Mass(total, self.centre + away * mass / total, spread, self.axes)

    def plus(self, other: "Mass") -> "Mass":
        both = self.with_point(other.mass, other.centre)
        return both._replace(spread=both.spread + other.spread)

    def write(self, link: Any) -> None:
        own = self.axes.T @ self.spread @ self.axes
        is_aligned = np.allclose(own, np.diag(own.diagonal()), rtol=0, atol=1e-9 * own.trace())
        spreads, axes = (own.diagonal(), self.axes) if is_aligned else np.linalg.eigh(self.spread)
        spreads = spreads.clip(1e-9 * spreads.max())
        link.explicitinertial, link.mass, link.ipos = True, self.mass, self.centre
        link.inertia = spreads.sum() - spreads
        link.iquat = quaternion_of(axes * np.linalg.det(axes))
        link.fullinertia, link.ialt.type = [np.nan] * 6, mujoco.mjtOrientation.mjORIENTATION_QUAT


def fix_masses(spec: Any, model: mujoco.MjModel) -> None:
    """Where the compiler would work masses out again or bound them, and so undo a change to one."""
    compiler, kinds = spec.compiler, mujoco.mjtInertiaFromGeom
    limits = compiler.settotalmass, compiler.boundmass, compiler.boundinertia
    if compiler.inertiafromgeom == kinds.mjINERTIAFROMGEOM_TRUE or max(limits) > 0:
        compiler.inertiafromgeom = kinds.mjINERTIAFROMGEOM_AUTO
        compiler.settotalmass, compiler.boundmass, compiler.boundinertia = -1, 0, 0
        for index, link in by_id(spec, model, "body").items():
            if index and model.body_mass[index] > 0:
                Mass.of(model, index).write(link)
