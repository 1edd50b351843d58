"""The tasks that sweeprun knows well, and their kwargs. The launcher reads this without importing them."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from sweeprun.errors import UsageError, unknown_name
from sweeprun.values import from_strict_json, is_number, parse_count, parse_flag, to_strict_json

LOCOMOTION = "sweeprun/Locomotion-v0"

Kind = Literal["number", "positive", "non_negative", "fraction", "count", "flag", "range", "body"]

_GYMNASIUM: dict[str, Kind] = {
    "frame_skip": "count",
    "forward_reward_weight": "number",
    "ctrl_cost_weight": "number",
    "reset_noise_scale": "non_negative",
    "exclude_current_positions_from_observation": "flag",
}
_CAN_FALL: dict[str, Kind] = {
    **_GYMNASIUM,
    "healthy_reward": "number",
    "healthy_z_range": "range",
    "terminate_when_unhealthy": "flag",
}
BUILT_IN: dict[str, dict[str, Kind]] = {
    LOCOMOTION: {
        "control_dt": "positive",
        "episode_seconds": "positive",
        "ctrl_cost_weight": "number",
        "reset_noise_scale": "non_negative",
        "fall_height": "fraction",
    },
    "Ant-v5": {
        **_CAN_FALL,
        "main_body": "body",
        "contact_cost_weight": "number",
        "contact_force_range": "range",
        "include_cfrc_ext_in_observation": "flag",
    },
    "HalfCheetah-v5": _GYMNASIUM,
    "Hopper-v5": {**_CAN_FALL, "healthy_angle_range": "range", "healthy_state_range": "range"},
    "Humanoid-v5": {
        **_CAN_FALL,
        "contact_cost_weight": "number",
        "contact_cost_range": "range",
        "include_cinert_in_observation": "flag",
        "include_cvel_in_observation": "flag",
        "include_qfrc_actuator_in_observation": "flag",
        "include_cfrc_ext_in_observation": "flag",
    },
    "Swimmer-v5": _GYMNASIUM,
    "Walker2d-v5": {**_CAN_FALL, "healthy_angle_range": "range"},
}
# gymnasium.make takes this itself, for any env.
TIME_LIMIT = "max_episode_steps"

_NUMBERS = {
    "number": (math.isfinite, "a number"),
    "positive": (lambda value: 0 < value < math.inf, "a number above zero"),
    "non_negative": (lambda value: 0 <= value < math.inf, "a number, zero or more"),
    "fraction": (lambda value: 0 <= value < 1, "a fraction from 0 to below 1"),
}


def read_kwargs(env: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """In strict JSON. The names for a user's env are checked later, once a process has imported it."""
    if "xml_file" in given:
        raise UsageError("xml_file is set to each robot's file. List the robots instead.")
    kwargs = {name: to_strict_json(name, value) for name, value in sorted(given.items())}
    if env not in BUILT_IN:
        return kwargs
    kinds: dict[str, Kind] = {**BUILT_IN[env], TIME_LIMIT: "count"}
    for name in kwargs.keys() - kinds.keys():
        raise unknown_name(f"{env} kwarg", name, kinds)
    return {name: _read(name, kinds[name], from_strict_json(value)) for name, value in kwargs.items()}


def _read(name: str, kind: Kind, value: Any) -> Any:
    if kind == "flag":
        return parse_flag(name, value)
    if kind == "body" and isinstance(value, str):
        return value
    if kind in ("count", "body"):
        return parse_count(name, value)
    if kind == "range":
        if not (isinstance(value, list) and len(value) == 2 and all(map(is_number, value))) or value[0] > value[1]:
            raise UsageError(f"{name} must be LOW,HIGH such as 0.2,1.6 or 0.7,inf, not {value!r}.")
        return to_strict_json(name, [float(bound) for bound in value])
    if kind == "fraction" and value is None:
        return None
    holds, wanted = _NUMBERS[kind]
    if not is_number(value) or not holds(value):
        raise UsageError(f"{name} must be {wanted}, not {value!r}.")
    return float(value)
