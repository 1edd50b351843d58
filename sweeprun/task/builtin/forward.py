"""What the default task and gymnasium's six share: pay for speed along x, less costs, while healthy."""

from typing import Any, NamedTuple, TypeVar

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv

from sweeprun.task.kernels.primitives import doubles, integers, places
from sweeprun.task.kernels.rules import Rules, rules_of, slots_of
from sweeprun.task.model.body import Body
from sweeprun.task.model.draft import Physics
from sweeprun.task.model.mirror import Mirror, Symmetry
from sweeprun.task.model.names import Names
from sweeprun.task.parts.plain import Costs, Drive, Health, Progress, Seen, Start, Weighted, weighted
from sweeprun.task.runtime import Columns, Portable, Runtime

Env = TypeVar("Env", bound=MujocoEnv)
_FIELDS = ("qpos", "qvel", "act", "cinert", "cvel", "qfrc_actuator", "cfrc_ext")  # that it may observe


class Forward(NamedTuple):
    """All seven have parts of the same types, so they are compiled once."""

    start: Start
    drive: Drive
    progress: Progress
    health: Health
    costs: Costs
    seen: Seen

    def rules(self, env: MujocoEnv) -> Rules:
        return rules_of(self, int(env.frame_skip), float(env.dt), [0] * len(self), slots_of(map(type, self)))


def start_of(env: MujocoEnv, noise: float, *, normal_velocities: bool = False) -> Start:
    at = integers(places(env.data, "qpos"), places(env.data, "qvel"))
    return Start(
        at, doubles(env.init_qpos, env.init_qvel), float(noise), env.model.nq if normal_velocities else at.size
    )


def centre_of(body: Body, axis: int) -> Weighted:
    return weighted(places(body.rest, "xipos")[body.has_body, axis], body.mass_shares[body.has_body])


class ForwardRuntime(Runtime[Env]):
    def parts(self, env: Env) -> Forward | None:
        raise NotImplementedError

    def rules(self, env: Env) -> Rules | None:
        return own.rules(env) if (own := self.parts(env)) else None

    def columns(self, env: Env) -> Columns | None:
        names, own = Names(env.model), self.parts(env)
        return Columns(names.at_places(own.seen.numbers.at, _FIELDS), names.controls) if own else None

    def symmetry(self, env: Env) -> Symmetry:
        if not (own := self.parts(env)):
            return super().symmetry(env)
        # An action beyond gymnasium's range would be clipped.
        reach = own.drive.reach * np.abs(env.action_space.high)  # type: ignore[attr-defined]

        def begin(data: mujoco.MjData) -> None:
            mujoco.mj_resetData(env.model, data)
            data.qpos[:] = env.init_qpos

        def act(data: mujoco.MjData, action: Any) -> None:
            data.ctrl[:] = own.drive.centre + reach * action

        mirror = Mirror(Body(env.model, env.init_qpos), (1, 0), env.frame_skip, begin, act)
        return Symmetry(mirror.on_places(own.seen.numbers.at), mirror.action)

    def physics(self, env: Env) -> Physics | None:
        return Physics(env.model, env.frame_skip) if self.parts(env) else None

    def use_physics(self, env: Env, physics: Physics) -> None:
        env.model, env.frame_skip = physics

    def portable(self, env: Env) -> Portable:
        """Its distance is that of its centre of mass, as in its record, whatever its env pays for."""
        own, body = self.parts(env), Body(env.model)
        assert own is not None
        progress = own.progress._replace(x=centre_of(body, 0), then_kinematics=True)
        rules = own._replace(progress=progress).rules(env)
        return Portable(rules, body.trunks[0], np.zeros(rules.state_size))
