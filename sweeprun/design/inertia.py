"""A link's mass, centre and inertia, for changing them in an MjSpec."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from sweeprun.task.model.body import plain_name

_LISTS = {"body": "bodies", "joint": "joints", "geom": "geoms", "site": "sites", "actuator": "actuators"}


def matrix_of(quaternion: Any) -> Any:
    return Rotation.from_quat(np.array(quaternion), scalar_first=True).as_matrix()


def by_id(spec: Any, model: mujoco.MjModel, kind: str) -> dict[int, Any]:
    """The spec's elements, all of which `name_everything` has named, by their places in its compiled model."""
    named = {element.name: element for element in getattr(spec, _LISTS[kind])}
    return {index: named[name] for index in range(len(named)) if (name := plain_name(model, kind, index)) in named}


def name_everything(spec: Any) -> None:
    for kind, field in _LISTS.items():
        for number, element in enumerate(getattr(spec, field)):
            element.name = element.name or f"unnamed_{kind}_{number}"


class Mass(NamedTuple):
    """In the link's frame."""

    mass: float
    centre: Any
    spread: Any  # the second moments about its centre, which stretch as lengths do

    @classmethod
    def of(cls, model: mujoco.MjModel, link: int) -> "Mass":
        moments, turn = model.body_inertia[link], matrix_of(model.body_iquat[link])
        spread = turn @ np.diag(moments.sum() / 2 - moments) @ turn.T
        return cls(float(model.body_mass[link]), model.body_ipos[link].copy(), spread)

    def times(self, factor: float) -> "Mass":
        return Mass(self.mass * factor, self.centre, self.spread * factor)

    def stretched(self, stretch: Any, origin: Any) -> "Mass":
        """At the same density."""
        moved = Mass(self.mass, origin + stretch @ (self.centre - origin), stretch @ self.spread @ stretch.T)
        return moved.times(np.linalg.det(stretch))

    def with_point(self, mass: float, place: Any) -> "Mass":
        total, away = self.mass + mass, place - self.centre
        return Mass(
            total, self.centre + away * mass / total, self.spread + np.outer(away, away) * mass * self.mass / total
        )

    def write(self, link: Any) -> None:
        spreads, axes = np.linalg.eigh(self.spread)
        spreads = spreads.clip(1e-9 * spreads.max())
        link.explicitinertial, link.mass, link.ipos, link.inertia = (
            True,
            self.mass,
            self.centre,
            spreads.sum() - spreads,
        )
        link.iquat = Rotation.from_matrix(axes * np.linalg.det(axes)).as_quat(scalar_first=True)
        link.fullinertia, link.ialt.type = [np.nan] * 6, mujoco.mjtOrientation.mjORIENTATION_QUAT


def fix_masses(spec: Any, model: mujoco.MjModel) -> None:
    """Where the compiler would work all masses out again, and so undo a change to one."""
    compiler = spec.compiler
    if compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE or compiler.settotalmass > 0:
        compiler.inertiafromgeom, compiler.settotalmass = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO, -1
        for index, link in by_id(spec, model, "body").items():
            if index and model.body_mass[index] > 0:
                Mass.of(model, index).write(link)
