"""Works out from a model all that a robot needs in order to be trained: its ground, stance, controls and falls."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot
from sweeprun.task.catalogue.parts import scans_heights
from sweeprun.task.kernels.primitives import places
from sweeprun.task.kernels.rules import is_on, slots_of
from sweeprun.task.locomotor import terrain
from sweeprun.task.locomotor.controls import Controls
from sweeprun.task.locomotor.observation import Observed
from sweeprun.task.locomotor.props import add_props
from sweeprun.task.locomotor.tryout import TryOut
from sweeprun.task.model import posture
from sweeprun.task.model.body import HINGE, SLIDE, Body, fits, is_wheel, plain_name
from sweeprun.task.model.feet import find_feet
from sweeprun.task.model.pose import find_pose
from sweeprun.task.model.stance import (
    FILES_OWN_POSE,
    find_key,
    has_weight,
    key_names,
    standing,
    starting_pose,
    with_angles,
)
from sweeprun.task.spec import CONTROL_DTS
from sweeprun.task.user.reward.running import Reward

# The action range is chosen to grow with the time that the limbs take over a move.
_WIDEST_QUICK_RANGE_RAD = 0.75
# A biped is past saving long before it is down to half its height, so it has fallen at 0.7. A planar one cannot fall
# sideways, and may run as low as it likes.
_SOONER_FALL = 1.4
_EARTH_GRAVITY = 9.81
_SMALL_M = 0.2  # a lower body strides and falls so quickly that it has to act more often
# About the pace of an animal's stride, which slows with the square root of its size.
_BEATS_PER_S_AT_1_M, _FEWEST_STEPS_IN_A_BEAT = 2.0, 5
_FEAT_S, _FEAT_MOMENTS = 6.0, 20.0  # time for one feat, such as getting up, and a rest after it
SHORTEST_STRIDE = 2.0  # in units of sqrt(height / gravity)
_STYLED_BEAT = SHORTEST_STRIDE / 0.9


def heading_of(options: Mapping[str, Any]) -> Any:
    angle = math.radians(options["direction"])
    return np.array([math.cos(angle), math.sin(angle), 0.0]).round(15)


def _stood_up(xml: str, body: Body, heading: Any, options: Mapping[str, Any]) -> tuple[TryOut, str]:
    """With where its stance comes from."""

    def tried(qpos: Any) -> TryOut:
        return TryOut(xml, standing(body, qpos), heading, options)

    key, finds = find_key(body.model, options["keyframe"]), options["find_stance"] and not options["keyframe"]
    if finds and not key and body.model.nkey == 1:
        key = 0, key_names(body.model)[0] or "its only key"
    drawn, finds = starting_pose(body, key), finds and not key and has_weight(body)
    qpos = find_pose(body) if finds else drawn
    source = key[1] if key else FILES_OWN_POSE if np.array_equal(qpos, drawn) else "found"
    if options["pose"]:
        pairs = (each.rpartition(":") for each in options["pose"].split(","))
        return tried(with_angles(body, qpos, {pattern: float(angle) for pattern, _, angle in pairs})), source
    best = tried(qpos)
    # A generated body may topple from the stance that was found, and not from its own pose.
    if source == "found" and finds and not best.comes_to_rest:
        own = tried(drawn)
        best, source = (own, FILES_OWN_POSE) if own.comes_to_rest and not own.rests_on_its_trunk else (best, source)
    # Or it tips onto its head or further limbs, and that is how it stands.
    if finds and best.comes_to_rest and (qpos := best.tipped_pose()) is not None:
        tipped = tried(qpos)
        best, source = (tipped, "found") if tipped.comes_to_rest else (best, source)
    return best, source


def _angles_text(stance: Body) -> str:
    """As `pose` takes it. Joints that differ only in their first word are given as one pattern, if they agree."""
    model = stance.model
    joints = [joint for joint in stance.limb_joints if model.jnt_type[joint] in (HINGE, SLIDE)]
    angles = {plain_name(model, "joint", j): round(stance.rest.qpos[model.jnt_qposadr[j]], 2) + 0.0 for j in joints}
    patterns = {}
    for name, angle in angles.items():
        wide = "*_" + name.partition("_")[2]
        alike = {angles[other] for other in angles if fits(other, wide)}
        patterns[wide if alike == {angle} else name or "*"] = angle
    return ",".join(f"{pattern}:{angle:g}" for pattern, angle in patterns.items() if angle) or "*:0"


class Robot:
    """A robot that is set up for a task, with the task's parts. `options` are all of the task's kwargs."""

    def __init__(self, xml: str, options: Mapping[str, Any], kinds: Sequence[Any], reward: Reward | None) -> None:
        self.options, self.reward, self.heading = options, reward, heading_of(options)
        self._stand_up(xml, kinds)
        self.model = self.stance.model
        self._find_feet()
        self._keep_time()
        limit = options["action_limit"]
        # A biped that may make large moves learns to dive, and only much later to stay up.
        self.action_limits = self.controls.action_limits(limit if limit != "auto" else 1 if self.is_biped else 2)
        self.slots = slots_of(kinds)
        self.parts: list[Any] = []
        self.observation: list[Observed] = []
        self.first_columns: list[int] = []
        for kind in kinds:
            if hasattr(kind, "observe") != hasattr(kind, "observed"):  # or it would write over another's columns
                raise TypeError(f"the part {kind.__name__} needs both observe and observed, or neither")
            made = kind.make(self) if hasattr(kind, "make") else kind(*(options[name] for name in kind._fields))
            self.parts.append(made)
            self.first_columns.append(sum(each.size for each in self.observation))
            self.observation += made.observed(self) if hasattr(made, "observed") and is_on(made) else ()

    def slot(self, name: str, count: int) -> int:
        """Where the array of this name begins in `sim.state`. The first part to ask for it makes room."""
        for nth in range(max(1, count)):
            self.slots.setdefault(f"{name}[{nth}]", len(self.slots))
        return self.slots[f"{name}[0]"]

    def place_of(self, body: str, field: str = "xpos") -> int:
        """Where a body's or a prop's numbers begin in `sim.memory`. `qpos` and `qvel` are those of its first joint."""
        found = self.model.body(body)
        row = {"qpos": self.model.jnt_qposadr[found.jntadr[0]], "qvel": found.dofadr[0]}.get(field, found.id)
        if field in ("qpos", "qvel") and not found.jntnum[0]:
            raise ValueError(f"{body!r} has no joint, and so no {field}. A prop needs a mass in order to move")
        return int(places(self.stance.rest, field)[row].flat[0])

    def ask(self, hook: str, *arguments: Any) -> list[Any]:
        """The answers of the parts that have that method."""
        return [getattr(each, hook)(*arguments) for each in self.parts if hasattr(each, hook) and is_on(each)]

    def _stand_up(self, xml: str, kinds: Sequence[Any]) -> None:
        options, heading, body = self.options, self.heading, Body(mujoco.MjModel.from_xml_path(xml))
        if not body.trunks:
            raise InvalidRobot("it has no actuator that moves a body, so there is nothing to learn.")
        self.tried, source = _stood_up(xml, body, heading, options)
        tried, own, level = self.tried, self.tried.stance, self.tried.level
        self.is_planar = not level.can_travel_along((-heading[1], heading[0], 0))
        given = options["action_range"]
        self.action_range = tried.controls.suitable_range() if given == "auto" else given
        min_height, box = tried.collapse_rule(options["fall_height"])
        self.balances = bool(options.get("style")) and tried.must_balance
        if self.balances and not self.is_planar and min_height and options["fall_height"] == "auto":
            min_height *= _SOONER_FALL
        max_tilt = options["max_tilt"]
        if max_tilt == "auto":
            max_tilt = posture.DEFAULT_MAX_TILT if posture.has_an_upside(level) else None
        self.stance, self.tiling, self.scene = terrain.on_terrain(xml, own, heading, options)
        added = "the file's own" if self.stance is own else "flat, added"
        if props := [prop for kind in kinds if hasattr(kind, "props") for prop in kind.props(self)]:
            self.scene = self.scene or mujoco.MjSpec.from_file(xml)
            self.stance = add_props(self.scene, self.stance, heading, props)
        self.controls = Controls(self.stance, self.action_range)
        if tried.firmness:
            self.controls.add_servos(tried.firmness, tried.ample)
        if options["hold_speed_targets"]:
            self.controls.hold_speed_targets()
        self.posture = posture.make_posture(self.stance, heading, max_tilt, min_height, box)
        collapses = ([f"{min_height:.2g} m"] if min_height else []) + ["trunk down"] * bool(len(box))
        self.choices = {  # by the kwarg that overrides each
            "keyframe": source,
            "control": self.controls.describe(),
            "action_range": f"{self.action_range:g} rad",
            "max_tilt": "none" if max_tilt is None else f"{max_tilt:g} degrees",
            "fall_height": " or ".join(collapses) or "none",
            "fall_penalty": f"{options.get('fall_penalty', 0) * self.stance.length:.2g} m",
            "terrain": added if options["terrain"] == "auto" else options["terrain"],
            "height_scan": str(scans_heights(options)).lower(),
            "pose": _angles_text(self.stance),
        }

    def _find_feet(self) -> None:
        """Only a task with the style looks for them. They give the size and the speed that a gait is judged by."""
        stance = self.stance
        self.height = posture.height_above_ground(stance, self.heading)  # of the centre of mass
        stands = self.posture.needs_ground and 0 < self.height < math.inf
        self.feet = find_feet(stance) if stands and self.options.get("style") else []
        self.steps = [not is_wheel(stance, self.model.body_jntadr[foot.body]) for foot in self.feet]
        self.size = float(self.height if self.feet else stance.length / 4)
        self.gravity = math.hypot(*self.model.opt.gravity) or _EARTH_GRAVITY
        self.pace = math.sqrt(self.gravity * self.size)  # the speed at which a walk must become a run
        self.is_biped = self.balances and self.steps == [True, True] and not self.is_planar

    def _keep_time(self) -> None:
        stance, timestep, control_dt = self.stance, self.model.opt.timestep, self.options["control_dt"]
        if control_dt == "auto":
            shortest, usual = CONTROL_DTS
            control_dt = np.clip(usual * math.sqrt(self.size / _SMALL_M), shortest, usual)
        self.frame_skip = max(1, round(control_dt / timestep))
        self.dt = float(self.frame_skip * timestep)
        self.slowness = self.action_range / _WIDEST_QUICK_RANGE_RAD  # how many times as long as usual a move takes
        # Its own unit of time, sqrt(height / gravity), which is longer for a flat body and for slow limbs.
        self.moment = math.sqrt(max(self.size, stance.length / 4) / self.gravity) * max(1.0, self.slowness)
        seconds = self.options["episode_seconds"]
        self.episode_seconds = max(_FEAT_S, _FEAT_MOMENTS * self.moment) if seconds == "auto" else seconds
        self.episode_steps = max(1, round(self.episode_seconds / self.dt))
        per_s = self.pace / self.size / _STYLED_BEAT / max(1.0, self.slowness)
        beats = self.dt * per_s if self.feet else self.dt * _BEATS_PER_S_AT_1_M / math.sqrt(stance.length)
        self.beat = 2 * math.pi * min(beats, 1 / _FEWEST_STEPS_IN_A_BEAT)  # in radians for each control step
