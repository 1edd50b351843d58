"""What Locomotion-v0 and gymnasium's six share: an env in Python, and parts that do the same compiled."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv

from sweeprun.task.kernels.primitives import doubles, integers, places
from sweeprun.task.kernels.rules import Rules, slots_of
from sweeprun.task.model.body import Body
from sweeprun.task.model.mirror import Mirror, Symmetry
from sweeprun.task.model.names import Names
from sweeprun.task.parts.plain import ContactCost, Drive, Health, Progress, Seen, Start
from sweeprun.task.runtime import Columns, Portable, Runtime

_FIELDS = ("qpos", "qvel", "act", "cinert", "cvel", "qfrc_actuator", "cfrc_ext")  # that it may observe
_COMPARED_STEPS = 3


class Forward(NamedTuple):
    """All seven have parts of the same types, so they are compiled once."""

    start: Start
    drive: Drive
    progress: Progress
    seen: Seen
    health: Health = Health()
    contact_cost: ContactCost = ContactCost()

    def rules(self, env: MujocoEnv) -> Rules:
        columns = [self.seen.numbers.at.size * (nth > self._fields.index("seen")) for nth in range(len(self))]
        return Rules(self, env.frame_skip, env.dt, columns, len(slots_of(map(type, self))))


def start_of(env: MujocoEnv, noise: float, *, normal_velocities: bool = False) -> Start:
    at, values = integers(places(env.data, "qpos"), places(env.data, "qvel")), doubles(env.init_qpos, env.init_qvel)
    return Start(at, values, float(noise), env.model.nq if normal_velocities else at.size)


def centre_of(body: Body) -> tuple[Any, Any]:
    """As `Progress` takes it."""
    return integers(places(body.rest, "xipos")[body.has_body, 0]), doubles(body.mass_shares[body.has_body])


class ForwardRuntime(Runtime[Any]):
    def parts(self, env: Any) -> Forward:
        raise NotImplementedError

    def compile(self, env: Any) -> str | None:
        """The same actions are played both ways, since the installed gymnasium may be newer than these parts."""
        from sweeprun.task.kernels.compiled import CompiledRules  # checks and the stock engine do without numba

        space, compiled = env.action_space, CompiledRules(self.parts(env).rules(env), env, *env.observation_space.shape)
        actions = np.random.default_rng(0).uniform(space.low, space.high, (_COMPARED_STEPS, space.low.size))
        env.reset(seed=0)
        theirs = [env.step(action)[:3] for action in actions.astype(np.float32)]
        env.np_random = np.random.default_rng(0)
        compiled.reset(env)
        ours = [compiled.step(action) for action in actions]
        # gymnasium sums its costs in float32. All else is exact.
        for column, (name, error) in enumerate({"observations": 0.0, "rewards": 1e-5, "ends": 0.0}.items()):
            found, expected = (np.array([step[column] for step in steps], float) for steps in (ours, theirs))
            if not np.allclose(found, expected, error, error, equal_nan=True):
                return f"its {name} differ from those of sweeprun's compiled copy"
        env.compiled = compiled
        return None

    def columns(self, env: Any) -> Columns:
        names = Names(env.model)
        return Columns(names.at_places(self.parts(env).seen.numbers.at, _FIELDS), names.controls)

    def symmetry(self, env: Any) -> Symmetry:
        own = self.parts(env)
        reach = own.drive.reach * np.abs(env.action_space.high)  # an action beyond gymnasium's range would be clipped

        def begin(data: mujoco.MjData) -> None:
            mujoco.mj_resetData(env.model, data)
            data.qpos[:] = env.init_qpos

        def act(data: mujoco.MjData, action: Any) -> None:
            data.ctrl[:] = own.drive.centre + reach * action

        mirror = Mirror(Body(env.model, env.init_qpos), (1, 0), env.frame_skip, begin, act)
        return Symmetry(mirror.on_places(own.seen.numbers.at), mirror.action)

    def portable(self, env: Any) -> Portable:
        """Its distance is that of its centre of mass, as in its record, whatever its env pays for."""
        own, body = self.parts(env), Body(env.model)
        rules = own._replace(progress=Progress(*centre_of(body), min_height=own.progress.min_height)).rules(env)
        return Portable(rules, body.trunks[0], np.zeros(rules.state_size))
