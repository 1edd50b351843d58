"""A task's rules as plain facts, for a play.py that has no sweeprun. For child processes only."""

from typing import Any

import numpy as np

from sweeprun import compat
from sweeprun.task.kernels.forward import ForwardRules
from sweeprun.task.kernels.primitives import integers, places
from sweeprun.task.locomotor import rules
from sweeprun.task.model.body import Body
from sweeprun.task.model.posture import LEVEL
from sweeprun.task.spec import Portable

_FIELDS = ("qpos", "qvel", "act", "cinert", "cvel", "qfrc_actuator", "cfrc_ext")


def _indices(data: Any, fields: tuple[str, ...], wanted: Any) -> Any:
    """From places in MuJoCo's memory, which differ between versions, to places in these fields laid end to end."""
    order = integers(*(places(data, field) for field in fields)).tolist()
    return integers([order.index(place) for place in wanted])


def of_forward_rules(env: Any, own: ForwardRules) -> Portable:
    body = Body(env.model)
    facts = {name: getattr(own, name) for name in ("frame_skip", "then_contact_forces", "ctrl_centre", "min_height")}
    facts.update(ends_when_unhealthy=own.ends_when_unhealthy, ctrl_reach=own.ctrl.weights, fields=_FIELDS)
    for name, bounded in (("observed", own.observation), ("healthy", own.healthy)):
        facts.update(
            {name: _indices(env.data, _FIELDS, bounded.at), f"{name}_low": bounded.low, f"{name}_high": bounded.high}
        )
    return Portable(("forward",), {**facts, "mass_shares": body.mass_shares, "trunk": body.trunks[0]})


def of_locomotor(env: Any, name: str, own: dict[str, Any]) -> Portable:
    """Just after a reset. `own` are the facts that only this task has."""
    robot, stance, data = env.setup.locomotor, env.setup.stance, env.data
    posture, senses, tiles, ground = robot.posture, robot.senses, robot.tiles, robot.posture.ground
    facts = {
        key: getattr(posture, key) for key in ("min_uprightness", "min_height", "trunk_box", "sinking", "needs_ground")
    }
    facts.update({key: getattr(robot.actions, key) for key in ("centre", "below", "above")})
    facts.update(frame_skip=robot.frame_skip, dt=robot.dt, act=data.act, ctrl=data.ctrl, level=env.task_state[LEVEL])
    facts.update(trunk=stance.trunks[0], other_trunks=integers(stance.trunks[1:]), mass_shares=stance.mass_shares)
    facts.update(axes=posture.axes.reshape(3, 3), heading=np.array([ground.heading_x, ground.heading_y, 0]))
    facts.update(ground=ground.geoms, ground_bottom=ground.boxes[2::6], ground_top=ground.boxes[5::6])
    facts.update(
        limbs=_indices(data, _FIELDS[:3], senses.plain_at), angles=_indices(data, _FIELDS[:1], senses.angles_at)
    )
    facts.update(beat=senses.beat, scan=senses.scan, stream=env.task_state[rules.FIRST_GOAL])
    mocap = _indices(data, ("mocap_pos",), [tiles.at])[0] // 3 if tiles.length else 0
    facts.update(tile_length=tiles.length, tile_rise=tiles.rise, tile_origin=tiles.origin, tile_mocap=mocap)
    if spec := env.setup.scene:
        compat.save_as_written(spec)
    return Portable(("locomotor", name), facts | own, spec and spec.to_xml())
