"""Each field of the state is a part of the reward, so `reward_parts` shows what each held."""

import numpy as np


def weighed(values):
    """Unlike a plain sum, it changes when two values swap places."""
    return np.sum(values * np.arange(1, len(values) + 1))


def reward(s):
    return {
        "dt": s.dt,
        "time": s.time,
        "position": weighed(s.position),
        "velocity": weighed(s.velocity),
        "height": s.height,
        "up": weighed(s.up),
        "forward": weighed(s.forward),
        "angular_velocity": weighed(s.angular_velocity),
        "turn_rate": s.turn_rate,
        "power": s.power,
        "action": weighed(s.action),
        "last_action": weighed(s.last_action),
        "qpos": weighed(s.qpos),
        "qvel": weighed(s.qvel),
        "contacts": weighed(s.contacts),
        "contact_forces": weighed(s.contact_forces) / 1000,
        "command": weighed(s.command),
        "pay": s.pay,
        "fallen": 1.0 if s.fallen else 0.0,
    }


def speed(s):
    return s.velocity[0] * s.dt
