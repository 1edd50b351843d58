"""What a robot's loads mean for its motors, in plain words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sweeprun.values import listed

_LIMITING = 0.05  # of the time at its limit
_OVERSIZED = 0.5  # of each rating


def motor_curve(joint: Mapping[str, Any]) -> list[tuple[float, float]]:
    """The corners of what its motor can give, as speeds and torques. Empty where it has no limit."""
    if joint["torque_limit"] is None:
        return []
    peak, reach = joint["torque_limit"], 1.1 * joint["peak_speed"]
    ends = [(joint["corner_speed"], peak), (joint["top_speed"], 0.0)] if joint["top_speed"] else [(reach, peak)]
    return [(-reach, peak), *ends]


def conclusions(loads: Mapping[str, Any]) -> list[str]:
    """Nothing is said for the whole robot that is known only for some of its joints."""
    joints = [joint for joint in loads["joints"] if joint["torque_limit"]]
    if not joints:
        return ["Its actuators have no limit, so none holds it back. --motors gives them real ones."]
    limiting = sorted((j for j in joints if j["saturation"] > _LIMITING), key=lambda joint: -joint["saturation"])
    lines = [f"No joint limits it: none is at its motor's limit for over {_LIMITING:.0%} of the time."]
    if limiting:
        shares = listed([f"{joint['name']} ({joint['saturation']:.0%})" for joint in limiting], 12)
        lines = [f"These joints limit it, by their share of the time at their motor's limit: {shares}."]
    if unlimited := [joint["name"] for joint in loads["joints"] if not joint["torque_limit"]]:
        lines.append(f"These have no limit, which any real motor has: {listed(unlimited, 12)}.")
    return [*lines, *_heat(loads["joints"]), _size(joints)]


def overheating(joints: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return [joint for joint in joints if joint["rms_torque"] > (joint["continuous_torque"] or math.inf)]


def _heat(joints: Sequence[Mapping[str, Any]]) -> list[str]:
    lines, unrated = [], [joint["name"] for joint in joints if not joint["continuous_torque"]]
    if hot := overheating(joints):
        figures = [f"{j['name']} ({j['rms_torque']:.3g} N m RMS against {j['continuous_torque']:.3g})" for j in hot]
        lines.append(f"These exceed their continuous torque, and would overheat: {listed(figures, 12)}.")
    if unrated:
        which = "its motors" if len(unrated) == len(joints) else listed(unrated, 12)
        lines.append(f"The heat of {which} is not known. Give each a continuous_torque with --motors.")
    return lines or ["No joint exceeds its continuous torque."]


def _size(joints: Sequence[Mapping[str, Any]]) -> str:
    large = [
        joint
        for joint in joints
        if joint["p99_torque"] < _OVERSIZED * joint["torque_limit"] and joint["saturation"] < _LIMITING / 5
        if joint["rms_torque"] < _OVERSIZED * (joint["continuous_torque"] or joint["torque_limit"])
    ]
    if not large:
        return "No motor is twice as large as it need be."
    unless = "" if all(joint["continuous_torque"] for joint in large) else " unless it overheats"
    names = listed([joint["name"] for joint in large], 12)
    return f"These motors are larger than they need be, as half would do for this gait{unless}: {names}."
