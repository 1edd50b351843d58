"""The table of parts: each with its class in `task/parts`, its kwargs and its metrics."""

from typing import Any

from sweeprun.task import kwargs as read
from sweeprun.task.kwargs import Kwarg, Need
from sweeprun.task.spec import REWARD_PART, Part
from sweeprun.values import parse_count

_UNEVEN = Need(
    lambda given: given["terrain"] not in ("auto", "flat"), "on flat ground. Add --env-kwarg terrain=rough, for example"
)
_RANDOM = Need(lambda given: given["terrain"] != "slope", "on a slope, which has no random pattern. Leave it out")
_STYLED = Need(lambda given: given["style"], "without the style. Add --env-kwarg style=true")
_NO_KEY = Need(lambda given: not given["keyframe"], "with a keyframe. Leave one of them out")
_SERVOS = Need(lambda given: given["control"] != "direct", "with control=direct. Leave one of them out")
_NO_REWARD = Need(lambda given: not given["reward"], "with --reward, which turns that pay off. Leave it out")
_SENSING = Need(lambda given: given["senses"] != "all", "with all senses. Add --env-kwarg senses=imu,joints")
_NO_MASS = Need(lambda given: given["box_mass"] is None, "with box_mass. Leave one of them out")
_MOVING = Need(lambda given: given["max_speed"], "with max_speed=0. Leave it out")


def weight(default: float, *needs: Need) -> Kwarg:
    return Kwarg(default, read.non_negative, pays=True, needs=needs)


def _condition(default: float | None, low: float, high: float) -> Kwarg:
    """A value, or a range that is drawn from for each episode."""
    reader = read.or_range(read.between(low, high))
    return Kwarg(default, read.or_else(reader, None) if default is None else reader)


def scans_heights(options: Any) -> Any:
    given = options["height_scan"]
    return options["terrain"] in ("stairs", "gaps", "obstacles") if given == "auto" else given


def scans_sides(options: Any) -> Any:
    return options["terrain"] == "obstacles" if options["side_scan"] == "auto" else options["side_scan"]


START = Part(
    "body:Start",
    {
        "episode_seconds": Kwarg(20.0, read.between(1e-3, 1e5)),
        "keyframe": Kwarg(None, read.or_else(read.text, None)),
        "find_stance": Kwarg(False, read.flag, needs=(_NO_KEY,)),
        "pose": Kwarg(None, read.or_else(read.angles, None)),
        "reset_noise_scale": Kwarg(0.02, read.between(0, 1)),
    },
)
DRIVE = Part(
    "body:Drive",
    {
        "control_dt": Kwarg(0.04, read.or_else(read.between(1e-6, 10), "auto")),
        "control": Kwarg("auto", read.one_of("auto", "direct", "servo")),
        "action_range": Kwarg("auto", read.or_else(read.between(1e-3, 10), "auto")),
        "action_limit": Kwarg(1.0, read.or_else(read.between(1, 10), "auto")),
        "cap_stiffness": Kwarg(False, read.flag, needs=(_SERVOS,)),
        "hold_speed_targets": Kwarg(False, read.flag),
    },
)
CONDITIONS = Part(
    "conditions:Conditions",
    {
        "payload": _condition(0.0, 0, 1e6),
        "friction": _condition(None, 1e-3, 100),
        "motor_strength": _condition(1.0, 1e-3, 100),
        "latency": _condition(0.0, 0, 1),
        "noise": _condition(0.0, 0, 10),
        "push": _condition(0.0, 0, 100),
    },
)
WIRING, NOISE = Part("conditions:Wiring"), Part("conditions:Noise")
TERRAIN = Part(
    "body:Tiles",
    {
        "terrain": Kwarg("auto", read.one_of("auto", "flat", "slope", "rough", "stairs", "gaps", "obstacles")),
        "difficulty": Kwarg(0.5, read.between(0, 1), needs=(_UNEVEN,)),
        "terrain_seed": Kwarg(0, lambda name, value: parse_count(name, value, minimum=0), needs=(_UNEVEN, _RANDOM)),
        "terrain_scale": Kwarg(1.0, read.between(1e-3, 1e3), needs=(_UNEVEN,)),
        "keep_scenery": Kwarg(True, read.flag),
    },
)
MOTION = Part(
    "body:Motion",
    {
        "direction": Kwarg(0.0, read.between(-360, 360)),
        "max_tilt": Kwarg("auto", read.or_else(read.between(1, 180), "auto", None)),
        "fall_height": Kwarg("auto", read.or_else(read.fraction, "auto", None)),
    },
)
POWER = Part("body:Power")

TRUNK, BEAT, OTHER_TRUNKS, JOINTS = (Part(f"senses:{name}") for name in ("Trunk", "Beat", "OtherTrunks", "Joints"))
HEIGHT_SCAN = Part("senses:HeightScan", {"height_scan": Kwarg("auto", read.or_else(read.flag, "auto"))})
SIDE_SCAN = Part("side_scan:SideScan", {"side_scan": Kwarg("auto", read.or_else(read.flag, "auto"))})
HEADING = Part("senses:Heading")
_SENSES = read.some_of("imu", "joints", "contacts", "scan", "velocity", "height")
CONTACTS = Part("senses:Contacts", {"senses": Kwarg("all", read.or_else(_SENSES, "all"))})
HISTORY = Part("senses:History", {"history": Kwarg(1, read.whole_between(0, 50), needs=(_SENSING,))})

WALK = Part("forward:Walk")
MARCH = Part("forward:March", {"speed": Kwarg("max", read.or_else(read.between(1e-4, 1e3), "max"))})
TRACK = Part(
    "track:Track",
    {
        "command_seconds": Kwarg(5.0, read.positive),
        "max_speed": Kwarg(1.0, read.non_negative),
        "backward_share": Kwarg(0.5, read.between(0, 1), needs=(_MOVING,)),
        "sideways_share": Kwarg(0.3, read.between(0, 1)),
        "max_turn_rate": Kwarg(1.0, read.non_negative),
        "turn_weight": weight(0.2),
    },
    metrics=("speed_error", "turn_error", "best_return"),
)
REACH = Part(
    "reach:Reach",
    {
        "targets": Kwarg(10, read.count),
        "target_distance": Kwarg(4.0, read.positive),
        "spread": Kwarg(360.0, read.between(0, 360)),
    },
    metrics=("targets_reached",),
)
PUSH = Part(
    "push:Push",
    {
        "box_mass": Kwarg(None, read.or_else(read.between(1e-9, 1e6), None)),
        "box_share": Kwarg(0.5, read.between(1e-3, 100), needs=(_NO_MASS,)),
        "spread": Kwarg(60.0, read.between(0, 360)),
    },
)
STANDING = Part("standing:Standing")
GET_UP = Part("getup:GetUp", {"fallen_range": Kwarg(2.0, read.between(0, 10))}, metrics=("risen", "time_to_stand"))
JUMP = Part("jump:Jump", metrics=("jump_height",))
APPROACHING, RISING, LEAPING = Part("push:Approaching"), Part("getup:Rising"), Part("jump:Leaping")

OWN_REWARD = Part(REWARD_PART)
STEPPING = Part("rhythm:Stepping", {"stepping_weight": weight(0.7, _NO_REWARD, _STYLED)})
BALANCING = Part("rhythm:Balancing", {"balancing_weight": weight(0.6, _STYLED)})
# What a gait is marked down for, with each term's usual weight.
STYLE_TERMS = {
    "veering": 6.0,
    "leaning": 50.0,
    "rocking": 3.0,
    "crouching": 4.0,
    "limping": 1.0,
    "hurrying": 1.0,
    "slipping": 3.0,
    "chattering": 2.0,
    "effort": 0.5,
}
STYLE = Part(
    "style:Style",
    {
        "style": Kwarg(False, read.flag),
        "smoothing": Kwarg(0.4, read.or_else(read.between(0, 10), "auto"), needs=(_STYLED,)),
        **{f"{name}_weight": weight(usual, _STYLED) for name, usual in STYLE_TERMS.items()},
    },
)
FALLS = Part("costs:Falls", {"fall_penalty": weight(2.0)})
ENERGY_COST = Part("costs:Energy", {"energy_cost": weight(0.0)})
ACTION_RATE_COST = Part("costs:ActionRate", {"action_rate_cost": weight(0.0)})
TILT_COST = Part("costs:Tilt", {"tilt_cost": weight(0.0)})
HEADING_COST = Part("costs:FacingAway", {"heading_cost": weight(0.0)})
