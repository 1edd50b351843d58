"""`--up` and `--forward` for a robot as MJCF. A URDF is turned when it is imported."""

from typing import Any

import mujoco
import numpy as np

from sweeprun.design.facing import TURNED, upright
from sweeprun.design.inertia import by_id, matrix_of, quaternion_of
from sweeprun.design.mounting import store_numbers
from sweeprun.design.shapes import place
from sweeprun.design.stretching import roots_of, set_down_as
from sweeprun.robot.reading import Reading
from sweeprun.task.model.body import FREE, Body


def _turn_scenery(spec: Any, model: mujoco.MjModel, turn: Any) -> None:
    world = spec.worldbody
    for each in (*world.geoms, *world.sites, *world.cameras, *world.lights):
        old = getattr(each, "frame", None)
        position, quaternion = (old.pos, old.quat) if old else (np.zeros(3), (1, 0, 0, 0))
        each.set_frame(world.add_frame(pos=turn @ position, quat=quaternion_of(turn @ matrix_of(quaternion))))
    spec.option.gravity = turn @ model.opt.gravity


def _turn(spec: Any, reading: Reading) -> list[str]:
    """If the file's gravity points down the new up, all of its world is turned with it. Returns notices."""
    model = spec.compile()
    body = Body(model)
    keeps_z = not reading.up and reading.forward not in ("z", "-z")
    turn, notices = upright(model, "z" if keeps_z else reading.up, reading.forward)
    is_whole = model.opt.gravity @ turn[2] < model.opt.gravity[2] - 1e-9
    roots = np.flatnonzero(model.body_parentid == 0)[1:].tolist() if is_whole else roots_of(body)
    links, about = by_id(spec, model, "body"), np.zeros(3) if is_whole else body.centre(body.rest)

    def turned(position: Any, quaternion: Any) -> tuple[Any, Any]:
        return about + turn @ (position - about), quaternion_of(turn @ matrix_of(quaternion))

    for root in roots:
        parent = int(model.body_parentid[root])
        position, quaternion = turned(body.rest.xpos[root], body.rest.xquat[root])
        frame = body.rest.xmat[parent].reshape(3, 3)
        own = (position - body.rest.xpos[parent]) @ frame, quaternion_of(frame.T @ matrix_of(quaternion))
        place(links[root], links[parent], *own)
    for key, qpos in zip(spec.keys, model.key_qpos.copy(), strict=False):
        for at in model.jnt_qposadr[(model.jnt_type == FREE) & np.isin(model.jnt_bodyid, roots)]:
            qpos[at : at + 7] = np.concatenate(turned(qpos[at : at + 3], qpos[at + 3 : at + 7]))
        key.qpos = qpos
    if is_whole:
        _turn_scenery(spec, model, turn)
    else:
        set_down_as(spec, body)
    return notices


def turn_as_told(spec: Any, reading: Reading, *, is_imported: bool) -> list[str]:
    """The file remembers the flags, since a robot and its variants are often launched together. Returns notices."""
    name = f"{TURNED}up={reading.up or ''},forward={reading.forward or ''}"
    if any(each.name == name for each in spec.numerics):
        return ["It was made with this --up or --forward, so it is not turned again."]
    store_numbers(spec, name, (1,))
    return [] if is_imported else _turn(spec, reading)
