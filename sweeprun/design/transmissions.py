"""Which joints a tendon or an actuator moves."""

from collections.abc import Iterable

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.task.model.actuators import Actuator
from sweeprun.task.model.feet import chain_to

_WRAPS = mujoco.mjtWrap
_BETWEEN_SITES = (int(mujoco.mjtTrn.mjTRN_SITE), int(mujoco.mjtTrn.mjTRN_SLIDERCRANK))


def _joints_between(model: mujoco.MjModel, links: Iterable[int]) -> set[int]:
    chains = [set(chain_to(model, int(link))) for link in links]
    between = set.union(*chains) - set.intersection(*chains)
    return set(np.flatnonzero(np.isin(model.jnt_bodyid, list(between))).tolist())


def is_fixed(model: mujoco.MjModel, tendon: int) -> bool:
    return bool(model.wrap_type[model.tendon_adr[tendon]] == _WRAPS.mjWRAP_JOINT)


def joints_of_tendon(model: mujoco.MjModel, tendon: int) -> set[int]:
    wraps = slice(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
    kinds, objects = model.wrap_type[wraps], model.wrap_objid[wraps]
    if is_fixed(model, tendon):
        return set(objects.tolist())
    return _joints_between(model, model.site_bodyid[objects[kinds == int(_WRAPS.mjWRAP_SITE)]])


def joins_two_sites(actuator: Actuator) -> bool:
    model, index = actuator.model, actuator.index
    return int(model.actuator_trntype[index]) in _BETWEEN_SITES and bool(model.actuator_trnid[index, 1] >= 0)


def joints_of_actuator(actuator: Actuator) -> set[int]:
    """None for a thruster or a sucker."""
    model = actuator.model
    if actuator.tendon is not None:
        return joints_of_tendon(model, actuator.tendon)
    if joins_two_sites(actuator):
        return _joints_between(model, model.site_bodyid[model.actuator_trnid[actuator.index]])
    if model.actuator_trntype[actuator.index] == compat.constant("mjtTrn", "mjTRN_SO3"):
        first, second = ends = model.actuator_trnid[actuator.index]
        return {int(first)} if second < 0 else _joints_between(model, model.site_bodyid[ends])
    return set() if actuator.joint is None else {actuator.joint}
