"""A task's rules: a list of parts, whose hooks are called in the list's order.

A part is a named tuple of numbers and arrays, worked out once from the model, and marked `@part`. Each hook that it
has takes `(self, sim, now)`, and is a kernel (see `primitives`). `now` has the numbers that the parts keep, by name.

    at a reset   place                before positions are worked out. All of `now` is 0, but for `episode`
                 begin                after that
    at a step    act(action)
                 after_physics_step
                 measure
                 pay -> float         `now.reward` is the sum so far
                 ends -> bool
    after each   observe(out)         its own numbers, from out[0] on
                 filter(observation)  all that was observed
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from sweeprun.errors import unknown_name
from sweeprun.task.kernels.primitives import kernel

HOOKS = ("place", "begin", "act", "after_physics_step", "measure", "pay", "ends", "observe", "filter")
Kind = TypeVar("Kind", bound=type)


class Declared(NamedTuple):
    keeps: tuple[str, ...] = ()  # its numbers in `now`, which checkpoints save
    reports: tuple[str, ...] = ()  # more of them, which are in each step's `info` too
    pays: str = ""  # the name of its pay in `reward_parts`
    shapes: bool = False  # that pay only helps learning, and is no part of any score
    when: str = ""  # a field. Where that is 0 or false, the part is left out
    exported: bool = True  # play.py runs it
    has_mirror: bool = True  # it treats left and right alike. A user's part has to say so
    metrics: tuple[str, ...] = ()  # of a user's part: what its `metrics` gives. Ours are in the catalogue


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("sweeprun.")


def part(**declared: Any) -> Callable[[Kind], Kind]:
    """Takes the fields of `Declared`."""

    for name in declared.keys() - Declared._fields:
        raise unknown_name("argument of @part", name, Declared._fields)
    for name in declared.keys() & {"keeps", "reports", "metrics"}:
        declared[name] = (declared[name],) if isinstance(declared[name], str) else tuple(declared[name])

    def declare(kind: Any) -> Any:
        if is_ours(kind):
            kind.declared = Declared(**declared)
            for hook in vars(kind).keys() & HOOKS:
                kernel(getattr(kind, hook))
        else:
            pays = kind.__name__.lower() if "pay" in vars(kind) else ""
            kind.declared = Declared(**{"has_mirror": False, "pays": pays, **declared})
        return kind

    return declare


def is_on(each: Any) -> bool:
    return not each.declared.when or bool(getattr(each, each.declared.when))


def slots_of(kinds: Iterable[Any]) -> dict[str, int]:
    """Where each name of `now` lies in `sim.state`. `pay_N` is the last pay of the list's Nth part."""
    declared = [kind.declared for kind in kinds]
    names = [name for each in declared for name in (*each.keeps, *each.reports)]
    names += ["episode", "reward", "shaping", *(f"pay_{nth}" for nth in range(len(declared)))]
    return {name: slot for slot, name in enumerate(dict.fromkeys(names))}


class Rules(NamedTuple):
    parts: Sequence[Any]
    frame_skip: int  # on the file's own physics
    dt: float
    first_columns: Sequence[int]  # of the observation, for each part
    state_size: int  # of `slots_of` the parts, and then of their arrays
