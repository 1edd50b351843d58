"""The task that `walk`, `track` and `reach` each add their goal to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sweeprun.errors import UsageError
from sweeprun.flags import Caution, Flag
from sweeprun.task import kwargs as read
from sweeprun.task.kernels.primitives import Rules
from sweeprun.task.kwargs import Kwarg
from sweeprun.task.locomotor.rules import Locomotor
from sweeprun.task.spec import Portable, Task
from sweeprun.values import parse_count

if TYPE_CHECKING:
    from sweeprun.task.evaluation.watchers import Watcher
    from sweeprun.task.model.body import Body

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
}
_SHAPING_THE_TERRAIN = ("difficulty", "terrain_seed", "terrain_scale")


def scans_heights(options: Mapping[str, Any]) -> bool:
    return options["terrain"] in ("stairs", "gaps") if options["height_scan"] == "auto" else options["height_scan"]


class LocomotorTask(Task):
    preset = "tuned"
    entry_point = "sweeprun.task.locomotor.env:LocomotorEnv"
    env_is_compiled = True
    python_step_s = 2e-5
    kwargs: Mapping[str, Kwarg] = SHARED_KWARGS
    pay_unit = "m"
    pay_kwargs: tuple[str, ...] = ("fall_penalty", "energy_cost", "action_rate_cost", "tilt_cost")
    keeps_info, takes_reward = False, True
    pay_name: str  # of its part of the reward
    played_as: str  # its part of an exported play.py
    constants: Mapping[str, float] = {}  # which that needs too
    goal_size: int  # the numbers that it adds to the observation
    info_slots: Mapping[str, int] = {}  # its own slots of the state, by the name that `info` gives each

    def rules_for(self, robot: Locomotor, options: Mapping[str, Any]) -> Rules:
        raise NotImplementedError

    def read_kwargs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A kwarg at its default is left out, so that it is the same task."""
        kwargs = super().read_kwargs(given)
        kwargs = {
            name: value
            for name, value in kwargs.items()
            if name not in self.kwargs or value != self.kwargs[name].default
        }
        if kwargs.get("terrain", "flat") == "flat":
            for name in kwargs.keys() & _SHAPING_THE_TERRAIN:
                raise UsageError(f"{name} does nothing on flat ground. Add --env-kwarg terrain=rough, for example.")
        return kwargs

    def observing_as(self, trained: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        kwargs = dict(trained)
        if "terrain" in changes:
            after = self.with_defaults({**trained, **changes})
            if (scanned := scans_heights(self.with_defaults(trained))) != scans_heights(after):
                kwargs["height_scan"] = scanned
            if after["terrain"] == "flat":
                return {name: value for name, value in kwargs.items() if name not in _SHAPING_THE_TERRAIN}
        return kwargs

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        from sweeprun.task.locomotor.setup import heading_of
        from sweeprun.task.model.checks import check_robot

        options = self.with_defaults(kwargs)
        return check_robot(body, heading_of(options), f"direction={options['direction']:g}")

    def check_env(self, env: Any) -> list[Caution]:
        from sweeprun.task.model.checks import check_floor

        notice = env.own_reward and env.own_reward.notice
        return check_floor(env.setup.stance) + [Caution(None, notice)] * bool(notice)

    def shared_arguments(self, env: Any) -> dict[str, Any]:
        return {"setup": env.setup}

    def rules(self, env: Any) -> Rules | None:
        from sweeprun.task.locomotor.env import LocomotorEnv

        return env.rules if type(env) is LocomotorEnv else None

    def choices(self, env: Any) -> dict[str, str]:
        return dict(env.setup.choices)

    def portable(self, env: Any) -> Portable:
        from sweeprun.task.portable import of_locomotor

        own = {name: value for name, value in env.rules._asdict().items() if name != "robot"}
        return of_locomotor(env, self.played_as, {**own, **self.constants})

    def drives_positions(self, env: Any) -> bool:
        from sweeprun.task.model.actuators import actuators_of

        kinds = [actuator.kind for actuator in actuators_of(env.model)]
        return 2 * kinds.count("servo") > len(kinds)

    def limb_slowness(self, env: Any) -> float:
        return float(env.setup.limb_slowness)

    def why_ended(self, env: Any) -> str | None:
        return {
            "tilted": "it tilts too far. Give it a stance that it can hold as a key named home, or pass max_tilt=none.",
            "collapsed": "it collapses. Give it stronger actuators, or pass --env-kwarg fall_height=none.",
            "under_floor": "its trunk sinks under the floor. Let the trunk collide with the floor.",
            "left_ground": "there is no ground under it. Move it onto its ground, or pass --env-kwarg terrain=flat.",
        }.get(env.posture)

    def posture_advice(self, flag: Flag) -> str:
        if flag == "left_ground":
            return "That ends an episode. For ground without an edge, pass --env-kwarg terrain=flat."
        return (
            "That ends an episode. Train it for longer; or, if it moves by rolling or lying low, "
            "pass --env-kwarg max_tilt=none or fall_height=none."
        )

    def watcher(self, env: Any) -> Watcher:
        from sweeprun.task.locomotor.env import LocomotorWatcher

        return LocomotorWatcher(env.unwrapped)
