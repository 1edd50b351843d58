"""What checks, evaluations and exports ask of a locomotor task."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from sweeprun import compat
from sweeprun.flags import Caution, Flag
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.evaluation.watchers import Episode, Reading, Watcher
from sweeprun.task.kernels.primitives import Rules, integers, places
from sweeprun.task.locomotor import conditions, rules
from sweeprun.task.locomotor.at_rest import check_at_rest
from sweeprun.task.locomotor.env import LocomotorEnv
from sweeprun.task.locomotor.observation import columns_of, in_the_mirror
from sweeprun.task.locomotor.setup import heading_of
from sweeprun.task.model.actuators import actuators_of
from sweeprun.task.model.body import Body
from sweeprun.task.model.checks import check_floor, check_robot
from sweeprun.task.model.draft import Physics
from sweeprun.task.model.mirror import Mirror, Swap, Symmetry
from sweeprun.task.model.names import Names
from sweeprun.task.model.posture import LEVEL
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
        self._env, self.body = env, env.setup.stance
        self.stance, self.heading = env.setup.stance, heading_of(env.options)
        self.model_varies = conditions.changes_the_model(env.options)
        if env.options.get("style"):
            self.vibration_advice = "Train it for longer, or raise --env-kwarg chattering_weight."

    def read(self, info: dict[str, Any], *, is_last: bool) -> Reading | None:
        return Reading(info["distance"], self._env.rise, info["posture"], info["work"])

    def late_steps(self) -> int:
        return conditions.late_steps(self._env.rules.robot.conditions, self._env.task_state) % self._env.frame_skip

    def target(self) -> tuple[float, ...]:
        return self._env.target()

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        return self._env.goal_metrics(episodes)

    def cautions(self, metrics: Mapping[str, float]) -> list[Caution]:
        return self._env.result_cautions(metrics)

    def posture_advice(self, flag: Flag) -> str:
        if flag == "left_ground":
            return "That ends an episode. For ground without an edge, pass --env-kwarg terrain=flat."
        return (
            "That ends an episode. Train it for longer; or, if it moves by rolling or lying low, "
            "pass --env-kwarg max_tilt=none or fall_height=none."
        )


class LocomotorRuntime(Runtime[LocomotorEnv]):
    def make(self, like: LocomotorEnv | None, **arguments: Any) -> AnyEnv:
        return super().make(like, **arguments, **({"setup": like.setup} if like else {}))

    def rules(self, env: LocomotorEnv) -> Rules | None:
        return env.rules if f"{type(env).__module__}:{type(env).__name__}" == self.task.entry_point else None

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        options = self.task.with_defaults(kwargs)
        return check_robot(body, heading_of(options), f"direction={options['direction']:g}")

    def check_env(self, env: LocomotorEnv) -> list[Caution]:
        notice = env.own_reward and env.own_reward.notice
        notices = [Caution(None, notice)] if notice else []
        return [*check_floor(env.setup.stance), *check_at_rest(env.setup, env.options), *notices, *env.goal_cautions()]

    def choices(self, env: LocomotorEnv) -> dict[str, str]:
        return dict(env.setup.choices)

    def limbs(self, env: LocomotorEnv) -> Limbs:
        kinds = [actuator.kind for actuator in actuators_of(env.model)]
        balances = env.setup.locomotor.rhythm.balancing_weight > 0
        return Limbs(2 * kinds.count("servo") > len(kinds), env.setup.limb_slowness, balances)

    def columns(self, env: LocomotorEnv) -> Columns | None:
        names = Names(env.model)
        observed = [column for part in env.setup.observation for column in columns_of(part, names)]
        return Columns(observed, names.controls) if self.rules(env) else None

    def symmetry(self, env: LocomotorEnv) -> Symmetry:
        level, controls = env.setup.on_level, env.setup.level_controls

        def act(data: mujoco.MjData, action: Any) -> None:
            data.ctrl[:] = controls.for_action(action)

        mirror = Mirror(level, heading_of(env.options), env.setup.locomotor.frame_skip, controls.begin, act)
        parts = [in_the_mirror(part, mirror, level.rest) for part in env.setup.observation]
        return Symmetry(Swap.joined(parts), mirror.action)

    def physics(self, env: LocomotorEnv) -> Physics | None:
        return Physics(env.model, env.frame_skip) if self.rules(env) else None

    def use_physics(self, env: LocomotorEnv, physics: Physics) -> None:
        env.use_physics(physics)

    def why_ended(self, env: LocomotorEnv) -> str | None:
        return _WHY_ENDED.get(env.posture)

    def watcher(self, env: LocomotorEnv) -> Watcher:
        return LocomotorWatcher(env)

    def portable(self, env: LocomotorEnv) -> Portable:
        if env.played_as is None:
            return super().portable(env)
        robot, stance, data, parts = env.setup.locomotor, env.setup.stance, env.data, env.setup.observation
        posture, tiles, ground = robot.posture, robot.tiles, robot.posture.ground
        facts = {key: getattr(posture, key) for key in ("min_uprightness", "min_height", "trunk_box", "sinking")}
        facts.update({key: getattr(robot.actions, key) for key in ("centre", "below", "above", "smoothing")})
        facts.update(frame_skip=robot.frame_skip, dt=robot.dt, act=data.act, ctrl=data.ctrl)
        facts.update(history=compat.history_of(data))
        facts.update(level=env.task_state[LEVEL], stream=env.task_state[rules.FIRST_GOAL])
        facts.update(trunk=stance.trunks[0], mass_shares=stance.mass_shares, needs_ground=posture.needs_ground)
        facts.update(axes=posture.axes.reshape(3, 3), heading=np.array([ground.heading_x, ground.heading_y, 0]))
        facts.update(ground=ground.geoms, ground_bottom=ground.boxes[2::6], ground_top=ground.boxes[5::6])
        mocap = places(data, "mocap_pos")[:, 0].tolist().index(tiles.at) if tiles.length else 0
        facts.update(tile_length=tiles.length, tile_rise=tiles.rise, tile_origin=tiles.origin, tile_mocap=mocap)
        facts.update(observation=[(part.name, part.kind, part.field) for part in parts])
        for part in parts:
            facts.update({f"{part.name}_indices": integers(part.indices), f"{part.name}_numbers": part.numbers})
        if spec := env.setup.scene and env.setup.scene.copy():
            compat.save_as_written(spec)
        goal: Any = env.rules.goal
        return Portable(env.played_as, facts | goal._asdict(), spec and spec.to_xml())
