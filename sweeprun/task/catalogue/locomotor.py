"""The tasks that stand a robot up, drive it and notice its falls with no set-up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sweeprun.errors import UsageError
from sweeprun.flags import BARRING_A_GAIT
from sweeprun.task import kwargs as read
from sweeprun.task.kwargs import Kwarg
from sweeprun.task.spec import Task
from sweeprun.values import parse_count

# Each is a value, or a range that is drawn from for each episode. task/locomotor/conditions.py has them in this order.
CONDITIONS = {
    "payload": Kwarg(0.0, read.or_range(read.between(0, 1e6))),
    "friction": Kwarg(None, read.or_else(read.or_range(read.between(1e-3, 100)), None)),
    "motor_strength": Kwarg(1.0, read.or_range(read.between(1e-3, 100))),
    "latency": Kwarg(0.0, read.or_range(read.between(0, 1))),
    "noise": Kwarg(0.0, read.or_range(read.between(0, 10))),
    "push": Kwarg(0.0, read.or_range(read.between(0, 100))),
}
SHARED_KWARGS = {
    "direction": Kwarg(0.0, read.between(-360, 360)),
    "episode_seconds": Kwarg(20.0, read.between(1e-3, 1e5)),
    "control_dt": Kwarg(0.04, read.between(1e-6, 10)),
    "keyframe": Kwarg(None, read.or_else(read.text, None)),
    "reset_noise_scale": Kwarg(0.02, read.between(0, 1)),
    "control": Kwarg("auto", read.one_of("auto", "direct", "servo")),
    "action_range": Kwarg("auto", read.or_else(read.between(1e-3, 10), "auto")),
    "max_tilt": Kwarg("auto", read.or_else(read.between(1, 180), "auto", None)),
    "fall_height": Kwarg("auto", read.or_else(read.fraction, "auto", None)),
    "fall_penalty": Kwarg(2.0, read.non_negative),
    "energy_cost": Kwarg(0.0, read.non_negative),
    "action_rate_cost": Kwarg(0.0, read.non_negative),
    "tilt_cost": Kwarg(0.0, read.non_negative),
    "terrain": Kwarg("auto", read.one_of("auto", "flat", "slope", "rough", "stairs", "gaps")),
    "difficulty": Kwarg(0.5, read.between(0, 1)),
    "terrain_seed": Kwarg(0, lambda name, value: parse_count(name, value, minimum=0)),
    "terrain_scale": Kwarg(1.0, read.between(1e-3, 1e3)),
    "keep_scenery": Kwarg(True, read.flag),
    "height_scan": Kwarg("auto", read.or_else(read.flag, "auto")),
    "pose": Kwarg(None, read.or_else(read.angles, None)),
    **CONDITIONS,
}
# What a gait is marked down for, with each term's usual weight. task/locomotor/style.py works them out.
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
_WEIGHTS = {
    f"{name}_weight": Kwarg(weight, read.non_negative) for name, weight in {**STYLE_TERMS, "balancing": 0.6}.items()
}
_STYLE_KWARGS = {
    "style": Kwarg(False, read.flag),
    "smoothing": Kwarg(0.4, read.between(0, 10)),
    **_WEIGHTS,
}
STYLE_KWARGS_OFF = {name: kwarg.default for name, kwarg in _STYLE_KWARGS.items()}
COSTS = ("fall_penalty", "energy_cost", "action_rate_cost", "tilt_cost")
_SHAPING_THE_TERRAIN = ("difficulty", "terrain_seed", "terrain_scale")


def scans_heights(options: Mapping[str, Any]) -> bool:
    return options["terrain"] in ("stairs", "gaps") if options["height_scan"] == "auto" else options["height_scan"]


@dataclass(frozen=True, kw_only=True)
class LocomotorTask(Task):
    runtime: str = "sweeprun.task.locomotor.runtime:LocomotorRuntime"
    preset: str = "tuned"
    pay_unit: str = "m"
    pay_kwargs: tuple[str, ...] = (*COSTS, *_WEIGHTS)
    keeps_info: bool = False
    takes_reward: bool = True
    env_is_compiled: bool = True
    # It finds a stance where the file has none, and drives no more controls than the robot needs.
    is_for_real_robots: bool = False

    def read_kwargs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A kwarg at its default is left out, so that it is the same task."""
        kwargs = super().read_kwargs(given)
        kwargs = {name: value for name, value in kwargs.items() if name not in self.at_default(kwargs)}
        if kwargs.get("terrain", "flat") == "flat":
            for name in kwargs.keys() & _SHAPING_THE_TERRAIN:
                raise UsageError(f"{name} does nothing on flat ground. Add --env-kwarg terrain=rough, for example.")
        if not self.with_defaults(kwargs).get("style"):
            for name in kwargs.keys() & ({*_STYLE_KWARGS, "stepping_weight"} - {"style"}):
                raise UsageError(f"{name} does nothing without the style. Add --env-kwarg style=true.")
        return kwargs

    def corrections_under(self, kwargs: Mapping[str, Any]) -> tuple[str, ...]:
        return ("held-targets", "terrain") if kwargs.keys() & {"terrain", "keep_scenery"} else ("held-targets",)

    def when_exported(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in kwargs.items() if name not in ("latency", "noise", "push")}

    def observing_as(self, trained: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        kwargs = dict(trained)
        if "terrain" in changes:
            after = self.with_defaults({**trained, **changes})
            if (scanned := scans_heights(self.with_defaults(trained))) != scans_heights(after):
                kwargs["height_scan"] = scanned
            if after["terrain"] == "flat":
                return {name: value for name, value in kwargs.items() if name not in _SHAPING_THE_TERRAIN}
        return kwargs


class MarchTask(LocomotorTask):
    def rank_by(self, kwargs: Mapping[str, Any]) -> str:
        return "-cost_of_transport" if "speed" in kwargs else "distance"


WALK = LocomotorTask(
    id="sweeprun/Walk-v0",
    short_name="walk",
    entry_point="sweeprun.task.builtin.walk:WalkEnv",
    kwargs={**SHARED_KWARGS, "heading_cost": Kwarg(0.0, read.non_negative)},
    pay_kwargs=(*COSTS, "heading_cost"),
)
MARCH = MarchTask(
    id="sweeprun/March-v0",
    short_name="march",
    entry_point="sweeprun.task.builtin.march:MarchEnv",
    kwargs={
        **SHARED_KWARGS,
        **_STYLE_KWARGS,
        "style": Kwarg(True, read.flag),
        "fall_penalty": Kwarg(0.5, read.non_negative),
        "speed": Kwarg("max", read.or_else(read.between(1e-4, 1e3), "max")),
        "stepping_weight": Kwarg(0.7, read.non_negative),
    },
    pay_kwargs=(*COSTS, *_WEIGHTS, "stepping_weight"),
    preset="swift",
    barring=BARRING_A_GAIT,
    is_for_real_robots=True,
)
TRACK = LocomotorTask(
    id="sweeprun/Track-v0",
    short_name="track",
    entry_point="sweeprun.task.builtin.track:TrackEnv",
    kwargs={
        **SHARED_KWARGS,
        **_STYLE_KWARGS,
        "command_seconds": Kwarg(5.0, read.positive),
        "max_speed": Kwarg(1.0, read.non_negative),
        "backward_share": Kwarg(0.5, read.between(0, 1)),
        "sideways_share": Kwarg(0.3, read.between(0, 1)),
        "max_turn_rate": Kwarg(1.0, read.non_negative),
        "turn_weight": Kwarg(0.2, read.non_negative),
    },
    pay_kwargs=(*COSTS, *_WEIGHTS, "turn_weight"),
    own_metrics=("speed_error", "turn_error", "best_return"),
    pay_metrics=("best_return",),
)
REACH = LocomotorTask(
    id="sweeprun/Reach-v0",
    short_name="reach",
    entry_point="sweeprun.task.builtin.reach:ReachEnv",
    kwargs={
        **SHARED_KWARGS,
        **_STYLE_KWARGS,
        "targets": Kwarg(10, read.count),
        "target_distance": Kwarg(4.0, read.positive),
        "spread": Kwarg(360.0, read.between(0, 360)),
    },
    pay_unit="targets",
    own_metrics=("targets_reached",),
)
