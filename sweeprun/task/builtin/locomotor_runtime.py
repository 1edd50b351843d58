"""What checks, evaluations and exports ask of a locomotor task."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import mujoco

from sweeprun import compat
from sweeprun.flags import Caution, Flag
from sweeprun.task.builtin.locomotor import LocomotorEnv
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.evaluation.watchers import Episode, Watcher
from sweeprun.task.locomotor.at_rest import check_at_rest
from sweeprun.task.locomotor.observation import unseen_and_past
from sweeprun.task.locomotor.setup import heading_of
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import Body
from sweeprun.task.model.checks import check_floor, check_robot
from sweeprun.task.model.draft import Physics
from sweeprun.task.model.mirror import Mirror, NoMirror, Swap, Symmetry
from sweeprun.task.model.names import Names
from sweeprun.task.runtime import Columns, Limbs, Portable, Runtime

_WHY_ENDED = {
    "tilted": "it tilts too far. Give it a stance that it can hold as a key named home, or pass max_tilt=none.",
    "collapsed": "it collapses. Give it stronger actuators, or pass --env-kwarg fall_height=none.",
    "under_floor": "its trunk sinks under the floor. Let the trunk collide with the floor.",
    "left_ground": "there is no ground under it. Move it onto its ground, or pass --env-kwarg terrain=flat.",
}


class LocomotorWatcher(Watcher):
    """The rules have worked it all out already."""

    ends_at_a_fall = True

    def __init__(self, env: LocomotorEnv) -> None:
        self._own, self.body = env, env.setup.stance
        self.stance, self.heading = env.setup.stance, env.setup.heading
        if env.options.get("style"):
            self.vibration_advice = "Train it for longer, or raise --env-kwarg chattering_weight."

    def begin(self) -> None:
        pass

    def read(self, episode: Episode) -> None:
        info, rise = episode.last_info, self._own.now("height") - self._own.now("start_height")
        episode.distance, episode.work, episode.rise = info["distance"], info["work"], max(episode.rise, rise)
        episode.note_posture(info["posture"])

    def target(self) -> tuple[float, ...]:
        return tuple(self._own.now(name) for name in ("target_x", "target_y") if name in self._own.slots)

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        return {name: value for each in self._own.setup.ask("metrics", episodes) for name, value in each.items()}

    def cautions(self, metrics: Mapping[str, float]) -> list[Caution]:
        return [*chain(*self._own.setup.ask("verdict", self._own.setup, metrics))]

    def posture_advice(self, flag: Flag) -> str:
        if "fall_penalty" not in self._own.options:  # so no fall ends an episode
            return "Train it for longer, and watch it with `sweeprun replay`."
        if flag == "left_ground":
            return "That ends an episode. For ground without an edge, pass --env-kwarg terrain=flat."
        return (
            "That ends an episode. Train it for longer; or, if it moves by rolling or lying low, "
            "pass --env-kwarg max_tilt=none or fall_height=none."
        )


class LocomotorRuntime(Runtime[LocomotorEnv]):
    def make(self, like: LocomotorEnv | None, **arguments: Any) -> AnyEnv:
        return super().make(like, **arguments, **({"setup": like.setup} if like else {}))

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        options = self.task.with_defaults(kwargs)
        return check_robot(body, heading_of(options), f"direction={options['direction']:g}")

    def check_env(self, env: LocomotorEnv) -> list[Caution]:
        robot, notice = env.setup, env.own_reward and env.own_reward.notice
        notices = [Caution(None, notice)] if notice else []
        return [*check_floor(robot.stance), *check_at_rest(robot), *notices, *chain(*robot.ask("cautions", robot))]

    def choices(self, env: LocomotorEnv) -> dict[str, str]:
        return dict(env.setup.choices)

    def limbs(self, env: LocomotorEnv) -> Limbs:
        robot, kinds = env.setup, [actuator.kind for actuator in actuators_of(env.model)]
        is_paid = robot.is_biped and env.options.get("balancing_weight", 0) > 0
        # Unless it is paid for balancing, a body hears of a bad step only seconds later, so it must look far ahead.
        slowness = max(robot.slowness, 2.0 * (robot.balances and not is_paid))
        return Limbs(2 * kinds.count("servo") > len(kinds), slowness, is_paid, *robot.ask("crawl", robot))

    def columns(self, env: LocomotorEnv) -> Columns | None:
        names = Names(env.model)
        observed = [column for each in env.setup.observation for column in each.columns(names)]
        reach = env.setup.controls.action_limits(env.setup.action_range).tolist()
        unseen, past = unseen_and_past(env.setup.observation, env.options["senses"])
        return Columns(observed, names.controls, unseen, reach, past)

    def symmetry(self, env: LocomotorEnv) -> Symmetry:
        robot, level, controls = env.setup, env.setup.tried.level, env.setup.tried.controls
        if not all(each.declared.has_mirror for each in robot.parts):
            raise NoMirror("its task tells left from right")

        def act(data: mujoco.MjData, action: Any) -> None:
            data.ctrl[:] = controls.for_action(action)

        mirror = Mirror(level, robot.heading, robot.frame_skip, controls.begin, act)
        return Symmetry(Swap.joined([each.mirrored(mirror, level.rest) for each in robot.observation]), mirror.action)

    def use_physics(self, env: LocomotorEnv, physics: Physics) -> None:
        env.use_physics(physics)

    def why_ended(self, env: LocomotorEnv) -> str | None:
        return _WHY_ENDED.get(env.posture)

    def watcher(self, env: LocomotorEnv) -> Watcher:
        return LocomotorWatcher(env)

    def portable(self, env: LocomotorEnv) -> Portable:
        if spec := env.setup.scene and env.setup.scene.copy():
            compat.save_as_written(spec)
        return Portable(env.compiled.rules, env.setup.stance.trunks[0], env.compiled.state, spec and spec.to_xml())
