"""The tasks that stand a robot up and drive it with no set-up. Each is a list of parts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sweeprun.flags import BARRING_A_GAIT
from sweeprun.task.catalogue import parts
from sweeprun.task.kwargs import Kwarg, Need, one_of, or_else
from sweeprun.task.spec import Part, Task


@dataclass(frozen=True, kw_only=True)
class LocomotorTask(Task):
    runtime: str = "sweeprun.task.builtin.locomotor_runtime:LocomotorRuntime"
    entry_point: str | None = "sweeprun.task.builtin.locomotor:LocomotorEnv"
    preset: str = "tuned"
    pay_unit: str = "m"

    def observing_as(self, trained: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        idle = self.idle_kwargs(after := {**trained, **changes})
        kwargs = {name: value for name, value in trained.items() if name not in idle}
        for name, is_on in (("height_scan", parts.scans_heights), ("side_scan", parts.scans_sides)):
            if name in self.kwargs and (was := is_on(self.with_defaults(trained))) != is_on(self.with_defaults(after)):
                kwargs[name] = was
        return kwargs


def locomotor_task(name: str, *own: Part, defaults: Mapping[str, Any] | None = None, **fields: Any) -> Task:
    """`own` go between the parts that every robot needs. `defaults` are of kwargs, and `fields` are those of `Task`."""
    body = (parts.START, parts.DRIVE, parts.CONDITIONS, parts.WIRING, parts.TERRAIN, parts.MOTION, parts.POWER)
    every = (*body, *own, parts.CONTACTS, parts.NOISE, parts.HISTORY)
    task = LocomotorTask(id=f"sweeprun/{name.title()}-v0", short_name=name, parts=every, **fields)
    changed = {name: task.kwargs[name]._replace(default=value) for name, value in (defaults or {}).items()}
    return replace(task, kwargs={**task.kwargs, **changed})


SENSES = (parts.TRUNK, parts.BEAT, parts.OTHER_TRUNKS, parts.JOINTS, parts.HEIGHT_SCAN, parts.SIDE_SCAN)
COSTS = (parts.FALLS, parts.ENERGY_COST, parts.ACTION_RATE_COST, parts.TILT_COST)

WALK = locomotor_task("walk", *SENSES, parts.HEADING, parts.WALK, parts.OWN_REWARD, *COSTS, parts.HEADING_COST)
MARCH = locomotor_task(
    "march",
    *(*SENSES, parts.HEADING, parts.MARCH, parts.OWN_REWARD, parts.STEPPING, parts.BALANCING, parts.STYLE, *COSTS),
    defaults={
        "fall_penalty": 0.5,
        "control": "servo",
        **dict.fromkeys(("control_dt", "action_limit", "smoothing"), "auto"),
        **dict.fromkeys(("style", "find_stance", "cap_stiffness", "hold_speed_targets"), True),
    },
    preset="swift",
    barring=BARRING_A_GAIT,
    rank_by=lambda kwargs: "distance" if kwargs.get("speed", "max") == "max" else "-cost_of_transport",
)
TRACK = locomotor_task(
    "track",
    *(*SENSES, parts.TRACK, parts.OWN_REWARD, parts.BALANCING, parts.STYLE, *COSTS),
    kwargs={"veering_weight": parts.weight(6.0, Need(lambda _: False, "under track, whose commands turn the robot"))},
    pay_metrics=("best_return",),
)
REACH = locomotor_task(
    "reach", *SENSES, parts.REACH, parts.OWN_REWARD, parts.BALANCING, parts.STYLE, *COSTS, pay_unit="points"
)


def _set_up_as_march(name: str, *own: Part, defaults: Mapping[str, Any], **fields: Any) -> Task:
    marching = {key: MARCH.kwargs[key].default for key in locomotor_task(name, *own).kwargs.keys() & MARCH.kwargs}
    fields = {"preset": MARCH.preset, "barring": MARCH.barring, **fields}
    return locomotor_task(name, *own, defaults={**marching, **defaults}, **fields)


_NO_GAIT = {f"{term}_weight": 0.0 for term in parts.STYLE_TERMS if term not in ("chattering", "effort")}
_NO_WAY = {"veering_weight": parts.weight(0.0, Need(lambda _: False, "under this task, which has no way to face"))}
PUSH = _set_up_as_march(
    "push",
    *(*SENSES, parts.PUSH, parts.APPROACHING, parts.OWN_REWARD, parts.STEPPING, parts.BALANCING, parts.STYLE, *COSTS),
    defaults={},
    # A box sticks at the first step or block.
    kwargs={"terrain": Kwarg("auto", one_of("auto", "flat", "slope", "rough"))},
    rank_by=lambda _: "distance",
)
GET_UP = _set_up_as_march(
    "getup",
    *(*SENSES, parts.STANDING, parts.GET_UP, parts.RISING, parts.OWN_REWARD, parts.STYLE),
    *(parts.ENERGY_COST, parts.ACTION_RATE_COST),
    defaults={"episode_seconds": "auto", **_NO_GAIT},
    kwargs={**_NO_WAY, "episode_seconds": Kwarg("auto", or_else(MARCH.kwargs["episode_seconds"].read, "auto"))},
    preset="bold",
    pay_unit="s",
    rank_by=lambda _: "risen - time_to_stand / 1000",
)
JUMP = _set_up_as_march(
    "jump",
    *(each for each in SENSES if each is not parts.BEAT),  # its cue is its clock
    *(parts.STANDING, parts.JUMP, parts.LEAPING, parts.OWN_REWARD, parts.STYLE, *COSTS),
    defaults={"episode_seconds": 10.0, "fall_penalty": 0.0, **_NO_GAIT},
    kwargs=_NO_WAY,
    rank_by=lambda _: "jump_height",
)
TASKS = (MARCH, WALK, TRACK, REACH, PUSH, GET_UP, JUMP)
