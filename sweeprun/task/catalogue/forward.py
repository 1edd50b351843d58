"""The tasks that pay for speed along x, on raw controls: Locomotion-v0, and gymnasium's six."""

import math

from sweeprun.task import kwargs as read
from sweeprun.task.kwargs import Kwarg
from sweeprun.task.spec import Task

LOCOMOTION = Task(
    id="sweeprun/Locomotion-v0",
    runtime="sweeprun.task.builtin.locomotion:LocomotionRuntime",
    entry_point="sweeprun.task.builtin.locomotion:LocomotionEnv",
    kwargs={
        "control_dt": Kwarg(0.04, read.positive_up_to(3600)),
        "episode_seconds": Kwarg(20.0, read.positive_up_to(1e12)),
        "ctrl_cost_weight": Kwarg(0.01, read.number, pays=True),
        "reset_noise_scale": Kwarg(0.01, read.non_negative),
        "fall_height": Kwarg(None, read.or_else(read.fraction, None)),
    },
    pay_unit="m",
)


def _gymnasium(name: str, frame_skip: int, forward: float, ctrl: float, noise: float, more: dict[str, Kwarg]) -> Task:
    return Task(
        id=f"{name}-v5",
        runtime="sweeprun.task.builtin.gymnasium_v5:GymnasiumRuntime",
        kwargs={
            "frame_skip": Kwarg(frame_skip, read.count),
            "forward_reward_weight": Kwarg(forward, read.number, pays=True),
            "ctrl_cost_weight": Kwarg(ctrl, read.number, pays=True),
            "reset_noise_scale": Kwarg(noise, read.non_negative),
            "exclude_current_positions_from_observation": Kwarg(True, read.flag),
            **more,
        },
        time_limit=Kwarg(1000, read.count),
        python_step_s=4e-5,
    )


def _can_fall(reward: float, heights: list[float], **more: Kwarg) -> dict[str, Kwarg]:
    return {
        "healthy_reward": Kwarg(reward, read.number, pays=True),
        "healthy_z_range": Kwarg(heights, read.bounds),
        "terminate_when_unhealthy": Kwarg(True, read.flag),
        **more,
    }


_ANT = _can_fall(
    1.0,
    [0.2, 1.0],
    main_body=Kwarg(1, read.name_or_index),
    contact_cost_weight=Kwarg(5e-4, read.number, pays=True),
    contact_force_range=Kwarg([-1.0, 1.0], read.bounds),
    include_cfrc_ext_in_observation=Kwarg(True, read.flag),
)
_HOPPER = _can_fall(
    1.0,
    [0.7, math.inf],
    healthy_angle_range=Kwarg([-0.2, 0.2], read.bounds),
    healthy_state_range=Kwarg([-100.0, 100.0], read.bounds),
)
_MAY_OBSERVE = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
_HUMANOID = _can_fall(
    5.0,
    [1.0, 2.0],
    contact_cost_weight=Kwarg(5e-7, read.number, pays=True),
    contact_cost_range=Kwarg([-math.inf, 10.0], read.bounds),
    **{f"include_{field}_in_observation": Kwarg(True, read.flag) for field in _MAY_OBSERVE},
)
_WALKER = _can_fall(1.0, [0.8, 2.0], healthy_angle_range=Kwarg([-1.0, 1.0], read.bounds))
GYMNASIUM = (
    _gymnasium("Ant", 5, 1.0, 0.5, 0.1, _ANT),
    _gymnasium("HalfCheetah", 5, 1.0, 0.1, 0.1, {}),
    _gymnasium("Hopper", 4, 1.0, 1e-3, 5e-3, _HOPPER),
    _gymnasium("Humanoid", 5, 1.25, 0.1, 1e-2, _HUMANOID),
    _gymnasium("Swimmer", 4, 1.0, 1e-4, 0.1, {}),
    _gymnasium("Walker2d", 4, 1.0, 1e-3, 5e-3, _WALKER),
)
