"""`plot --loads`: each joint's torque against its speed under its motor's curve, and the footfalls."""

import math
from typing import Any

from sweeprun.errors import SweeprunError
from sweeprun.results import Result
from sweeprun.results.loads import motor_curve
from sweeprun.results.record import why_no_policy
from sweeprun.study.commands.evaluating import loads_of
from sweeprun.values import printable


def draw_loads(figure: Any, record: Result) -> None:
    if why := why_no_policy(record):
        raise SweeprunError(f"{record.name} has no policy to play: {why}.")
    if not (loads := loads_of([record])[0]) or not loads["joints"]:
        raise SweeprunError(f"{record.name} has no loads to draw. `sweeprun eval --loads` says why.")
    joints, feet = loads["joints"], loads["feet"]
    columns = next((count for count in (3, 4, 2) if len(joints) % count == 0), min(4, len(joints)))
    rows = math.ceil(len(joints) / columns)
    figure.set_size_inches(7, 1.5 * rows + 0.5 + 1.4 * bool(feet))
    upper, lower = figure.subfigures(2, height_ratios=(1.5 * rows + 0.5, 1.4)) if feet else (figure, None)
    for place, joint in enumerate(joints, 1):
        axes = upper.add_subplot(rows, columns, place)
        axes.plot(*zip(*joint["points"], strict=True), ".", markersize=2, alpha=0.5)
        if curve := motor_curve(joint):
            axes.plot(*zip(*curve, strict=True), color="C3", linewidth=1)
        if joint["continuous_torque"]:
            axes.axhline(joint["continuous_torque"], color="C1", linewidth=0.8, linestyle="--")
        axes.set_title(printable(joint["name"]), fontsize=8, loc="left")
        axes.set_ylim(bottom=0)
    upper.suptitle(
        f"{printable(record.name)}. Red: what the motor can give. Dashed: its continuous torque.", fontsize=9
    )
    upper.supxlabel("speed in the torque's direction (rad/s)", fontsize=9)
    upper.supylabel("torque (N m)", fontsize=9)
    if lower:
        axes = lower.add_subplot()
        for lane, foot in enumerate(feet):
            axes.broken_barh([(down, up - down) for down, up in foot["footfalls"]], (lane - 0.35, 0.7))
        axes.set_yticks(range(len(feet)), [printable(foot["name"]) for foot in feet])
        axes.set_xlabel("on the ground (s)")
