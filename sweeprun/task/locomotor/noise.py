"""The noise with which each episode starts."""

from typing import Any

import numpy as np

from sweeprun.task.model.body import BALL, HINGE, SLIDE, Body
from sweeprun.task.model.stance import lifting, set_down

_NOISE_SAMPLES = 8


def reset_noise(stance: Body, scale: float) -> tuple[Any, Any]:
    """For qpos and qvel: `scale` radians, or that share of the body's length; and as much again in each second."""
    model = stance.model
    positions, velocities = np.zeros(model.nq), np.zeros(model.nv)
    for joint in stance.limb_joints:
        if model.jnt_type[joint] in (HINGE, SLIDE):
            size = scale * (stance.length / 4 if model.jnt_type[joint] == SLIDE else 1)
            positions[model.jnt_qposadr[joint]] = velocities[model.jnt_dofadr[joint]] = size
    for joint in stance.root_joints:
        first, kind = model.jnt_dofadr[joint], int(model.jnt_type[joint])
        # Only a spin: a swimmer that started with a push would coast, and be paid for it.
        sizes = {HINGE: [1], SLIDE: [0], BALL: [1, 1, 1]}.get(kind, [0, 0, 0, 1, 1, 1])
        velocities[first : first + len(sizes)] = scale * np.array(sizes)
    return positions, velocities


def clear_of_ground(stance: Body, noise: Any) -> Any:
    """The stance, raised so that its reset noise does not start a foot in the ground."""
    qpos, lift = stance.rest.qpos.copy(), lifting(stance)
    for signs in np.random.default_rng(0).choice((-1, 1), (_NOISE_SAMPLES, noise.size)) if noise.any() else ():
        qpos += (set_down(stance, qpos + signs * noise, only_raise=True) - qpos - signs * noise) * (lift != 0)
    return qpos
