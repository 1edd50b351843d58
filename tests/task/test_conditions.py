import numpy as np
import pytest

from sweeprun import UsageError
from tests.task.bodies import DOG, cart

DRIVEN = cart(drive='<motor ctrlrange="-0.2 0.2"/>')


def after(env, steps, action=0.0, seed=0):
    env.reset(seed=seed)
    for _ in range(steps):
        observation, *_, info = env.step(np.full(env.action_space.shape, action, np.float32))
    return observation, info, env.unwrapped.data


def test_a_payload_and_weak_motors_change_the_acceleration_as_newton_says(make):
    usual, loaded, weak = (
        after(make(DRIVEN, **k), 10, 1)[2].qvel[0] for k in ({}, {"payload": 5}, {"motor_strength": 0.5})
    )
    inertia = 4.2 + 4 * (0.003 / 0.07**2 + 0.4 * 0.3)
    assert loaded / usual == pytest.approx(inertia / (inertia + 5), rel=0.02) and weak / usual == pytest.approx(
        0.5, rel=0.02
    )


def test_friction_limits_the_acceleration(make):
    assert after(make(DRIVEN, friction=0.05), 25, 1)[2].qvel[0] == pytest.approx(0.05 * 9.81, rel=0.1)


@pytest.mark.parametrize("latency", [0.02, 0.04, 0.11])
def test_latency_delays_the_controls_by_just_that(make, latency):
    usual, late = (after(make(DRIVEN, latency=each), 10, 1)[2].qvel[0] for each in (0, latency))
    assert late / usual == pytest.approx(1 - latency / 0.4, rel=0.01)


def test_noise_changes_what_is_seen_and_a_push_what_is(make):
    (clean, _, calm), (noisy, _, same) = (after(make(DOG, noise=each), 5) for each in (0, 0.05))
    assert (calm.qpos == same.qpos).all() and 0.01 < np.abs(noisy - clean).mean() < 1
    before, pushed = (np.hypot(*after(make(DOG, push=0.7), steps)[2].qvel[:2]) for steps in (49, 50))
    assert before < 0.02 and pushed == pytest.approx(0.7, abs=0.02)


def test_a_range_is_drawn_for_each_episode_and_each_env_has_its_own(make):
    env, other = (make(DRIVEN, payload="1:5") for _ in range(2))
    masses = [after(env, 1, seed=seed)[2] and env.unwrapped.model.body_mass[1] for seed in (0, 1, 2, 0)]
    assert len(set(masses)) == 3 and all(4 < mass < 8 for mass in masses) and other.unwrapped.model.body_mass[1] == 3


@pytest.mark.parametrize("kwargs", [{"payload": -1}, {"friction": "2:1"}, {"latency": "soon"}])
def test_a_bad_condition_is_named(make, kwargs):
    with pytest.raises(UsageError, match=next(iter(kwargs))):
        make(DOG, **kwargs)
