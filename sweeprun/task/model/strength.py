"""What a robot's actuators can give, beside what standing takes."""

import mujoco
import numpy as np

from sweeprun.flags import Caution
from sweeprun.task.model.actuators import Actuator, actuator_moments, actuators_of, control_ranges
from sweeprun.task.model.body import Body, name_of, plain_name
from sweeprun.task.model.drives import ratings_of
from sweeprun.task.model.feet import contacts_of, find_feet
from sweeprun.task.model.solving import gaps, position_of
from sweeprun.task.model.stance import has_weight

# Each is in units of its weight times its length, in which real robots' motors give about 0.3.
_PLACEHOLDER, _ABSURD = 5.0, 12.0  # for a motor with a rating, and for any: gymnasium's ant has 10
_STIFF = 0.5  # for each radian. A softer servo with no limit is limited by that


def most_torque(actuator: Actuator) -> float:
    """For one on a hinge. Infinite if nothing limits it."""
    most = np.abs(actuator.force_range() or np.inf).max()
    if actuator.kind == "motor":
        most = min(most, np.abs(actuator.gain * control_ranges(actuator.model)[actuator.controls[0]]).max())
    return float(most * abs(actuator.gear))


def _on_hinges(model: mujoco.MjModel) -> list[Actuator]:
    return [
        each for each in actuators_of(model) if each.is_on_a_hinge() and each.gear and each.kind in ("servo", "motor")
    ]


def _standing_torques(stance: Body) -> dict[int, float]:
    """By actuator: the least torques that hold it still, with the ground pushing straight up on its feet."""
    model, data = stance.model, stance.simulation()
    moments, feet = actuator_moments(model, data), find_feet(stance)
    pushes = [position_of(stance, data, foot.body, at)[2, :-1] for foot in feet for at in contacts_of(stance, foot)]
    if not pushes:
        return {}
    loads = data.qfrc_bias - data.qfrc_passive
    sizes = np.abs(moments).max(axis=1, keepdims=True).clip(1e-12)
    # The ground and its loops push for nothing, so their rows are scaled up, which makes their forces cheap.
    forces = np.vstack([moments / sizes, 1e3 / stance.length * np.vstack([*pushes, gaps(stance, data)[:, :-1]])])
    is_held = stance.has_dof & (np.abs(forces).max(axis=0) > 1e-6)
    torques = np.abs(np.linalg.lstsq(forces.T[is_held], loads[is_held], rcond=1e-7)[0])
    return {each.index: float(torques[each.output]) for each in _on_hinges(model)}


def _needs(torque: float) -> str:
    standing, walking = (float(f"{each:.2g}") for each in (torque, 2 * torque))
    return f"Standing takes {standing:g} N m, and walking about {walking:g}."


def too_weak(stance: Body, leeway: float) -> Caution | None:
    """If standing takes over `leeway` times what an actuator has."""
    needs = _standing_torques(stance)
    shares = {each: needs.get(each.index, 0) / (most_torque(each) or np.inf) for each in _on_hinges(stance.model)}
    if max(shares.values(), default=0) <= leeway:
        return None
    worst = max(shares, key=shares.__getitem__)
    has = f"{name_of(stance.model, 'joint', worst.joint or 0)} has only {most_torque(worst):.3g} N m"
    text = f"It is too weak to stand: it weighs {stance.mass:,.4g} kg, and {has}. {_needs(needs[worst.index])}"
    return Caution("suspect_model", f"{text} Correct its masses, or give it stronger motors.")


def too_strong(stance: Body) -> Caution | None:
    model, torques, rated = stance.model, dict[int, float](), ratings_of(stance.model)
    scale = stance.mass * abs(model.opt.gravity[2]) * stance.length
    for each in _on_hinges(model) if has_weight(stance) else ():
        joint, most = each.joint or 0, most_torque(each)
        is_stiff = most < np.inf or each.stiffness * each.gear**2 > _STIFF * scale
        if is_stiff and most > scale * (_PLACEHOLDER if plain_name(model, "joint", joint) in rated else _ABSURD):
            torques[joint] = most
    need = max(_standing_torques(stance).values(), default=0) if torques else 0
    if not torques or not (need or rated):
        return None
    worst = max(torques, key=torques.__getitem__)
    which = name_of(model, "joint", worst) + f" and {len(torques) - 1} more" * (len(torques) > 1)
    fault = "has no limit" if torques[worst] == np.inf else f"looks like a placeholder: {torques[worst]:g} N m"
    text = f"The torque of {which} {fault} on a robot of {stance.mass:.3g} kg. {_needs(need) if need else ''}"
    return Caution(None, f"{text.strip()} --motors gives real ones.")
