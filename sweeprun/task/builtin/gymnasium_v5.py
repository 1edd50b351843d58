"""The arithmetic of gymnasium's six locomotion envs, as parts."""

from typing import Any

import numpy as np

from sweeprun.task.builtin.forward import Forward, ForwardRuntime, start_of
from sweeprun.task.builtin.gymnasium_fit import GymnasiumFit
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.kernels.primitives import doubles, integers, places
from sweeprun.task.model.actuators import control_ranges
from sweeprun.task.parts.plain import ANYTHING, ContactCost, Drive, Health, Progress, Seen, bounded

# Each field that an env may observe too, with the leading rows that it leaves out.
_OPTIONAL = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}


def _setting(env: Any, kwarg: str, default: Any = 0.0) -> Any:
    """Each env keeps its kwargs under private names."""
    return getattr(env, f"_{kwarg}", default)


class GymnasiumRuntime(GymnasiumFit, ForwardRuntime):
    def make(self, like: Any, **arguments: Any) -> AnyEnv:
        env = super().make(like, **arguments)
        raw: Any = env.unwrapped
        raw.model.actuator_ctrlrange[:] = control_ranges(raw.model)
        raw._set_action_space()
        return env

    def parts(self, env: Any) -> Forward:
        ctrl, forces = places(env.data, "ctrl"), _setting(env, "contact_force_range", ANYTHING)
        return Forward(
            start_of(env, _setting(env, "reset_noise_scale"), normal_velocities=self.name in ("Ant", "HalfCheetah")),
            Drive(ctrl, np.zeros(ctrl.size), np.ones(ctrl.size), float(_setting(env, "ctrl_cost_weight"))),
            Progress(*self._followed(env), _setting(env, "forward_reward_weight") / env.dt, then_kinematics=False),
            self._seen(env, forces),
            self._health(env),
            ContactCost(
                self.name in ("Ant", "Humanoid"),
                bounded((places(env.data, "cfrc_ext"), forces)),
                *map(float, (_setting(env, "contact_cost_weight"), *_setting(env, "contact_cost_range", ANYTHING))),
            ),
        )

    def _followed(self, env: Any) -> tuple[Any, Any]:
        if self.name == "Humanoid":
            return integers(places(env.data, "xipos")[:, 0]), env.model.body_mass / env.model.body_mass.sum()
        if self.name == "Ant":
            return integers(places(env.data, "xpos")[env.model.body(_setting(env, "main_body")).id, 0]), doubles(1)
        return integers(places(env.data, "qpos")[0]), doubles(1)

    def _seen(self, env: Any, forces: Any) -> Seen:
        hidden = env.observation_structure["skipped_qpos"]
        speeds = (-10.0, 10.0) if self.name in ("Hopper", "Walker2d") else ANYTHING
        more = [field for field in _OPTIONAL if _setting(env, f"include_{field}_in_observation")]
        seen = [(places(env.data, "qpos")[hidden:], ANYTHING), (places(env.data, "qvel"), speeds)]
        return Seen(bounded(*seen, *((places(env.data, field)[_OPTIONAL[field] :], forces) for field in more)))

    def _health(self, env: Any) -> Health:
        qpos, qvel = places(env.data, "qpos"), places(env.data, "qvel")
        ranges = [(qpos[index], bounds) for _, index, bounds in self.health_ranges(env)]
        if bounds := _setting(env, "healthy_state_range"):
            ranges.append((integers(qpos[2:], qvel), bounds))
        if self.name != "Ant":  # which alone is healthy at a range's very end
            ranges = [(at, np.nextafter(doubles(bounds), (np.inf, -np.inf))) for at, bounds in ranges]
        pay, ends = float(_setting(env, "healthy_reward")), bool(_setting(env, "terminate_when_unhealthy"))
        return Health(bounded(*ranges), pay, ends)
