"""Go forward, level and without jerks."""

import numpy as np


def reward(s):
    jerk = np.mean((s.action - s.last_action) ** 2)
    return (s.velocity[0] - 0.3 * jerk - 2 * (1 - s.up[2])) * s.dt
