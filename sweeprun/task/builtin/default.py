"""The default task: go as far along x as you can in 20 seconds. Its Python env is `task/locomotion.py`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sweeprun.flags import Caution, Flag
from sweeprun.task import kwargs as read
from sweeprun.task.kernels.forward import ANYTHING, ForwardRules, bounded, forward_rules, weighted
from sweeprun.task.kernels.primitives import places
from sweeprun.task.kwargs import Kwarg
from sweeprun.task.spec import Task

if TYPE_CHECKING:
    from sweeprun.task.model.body import Body

LOCOMOTION = "sweeprun/Locomotion-v0"


class Locomotion(Task):
    id = LOCOMOTION
    entry_point = "sweeprun.task.envs.default:LocomotionEnv"
    python_step_s = 2e-5
    pay_unit = "m"
    pay_kwargs = ("ctrl_cost_weight",)
    kwargs: Mapping[str, Kwarg] = {
        "control_dt": Kwarg(0.04, read.positive_up_to(3600)),
        "episode_seconds": Kwarg(20.0, read.positive_up_to(1e12)),
        "ctrl_cost_weight": Kwarg(0.01, read.number),
        "reset_noise_scale": Kwarg(0.01, read.non_negative),
        "fall_height": Kwarg(None, read.or_else(read.fraction, None)),
    }

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        from sweeprun.task.model import checks as model_checks

        cautions = model_checks.check_robot(body)
        noise = self.with_defaults(kwargs)["reset_noise_scale"]
        return cautions + model_checks.check_start(body, noise) + model_checks.check_floor(body)

    def posture_advice(self, flag: Flag) -> str:
        return "The default task pays for that too. Use --env walk, which ends such an episode."

    def rules(self, env: Any) -> ForwardRules | None:
        from sweeprun.task.envs.default import LocomotionEnv

        if type(env) is not LocomotionEnv:
            return None
        data, body = env.data, env.body
        centres, shares = places(data, "xipos")[body.has_body], body.mass_shares[body.has_body]
        seen = (places(data, "qpos")[env.positions], places(data, "qvel")[env.velocities], places(data, "act"))
        return forward_rules(
            env,
            then_kinematics=True,
            ctrl=weighted(places(data, "ctrl"), env.ctrl_reach),
            ctrl_centre=env.ctrl_centre.copy(),
            observation=bounded(*((part, ANYTHING) for part in seen)),
            x=weighted(centres[:, 0], shares),
            forward_weight=1.0,
            forward_divisor=1.0,
            ctrl_cost_weight=float(env.cost_per_squared_action),
            ctrl_cost_in_float32=False,
            height=weighted(centres[:, 2], shares),
            min_height=float(env.min_height),
            reset_noise=float(env.reset_noise_scale),
        )
