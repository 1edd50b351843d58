"""The mistakes in a task file that show before it runs. Each is raised with the name of what has it."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sweeprun.errors import unknown_name
from sweeprun.flags import Caution
from sweeprun.task.kernels.rules import HOOKS, is_ours, slots_of

_ARGUMENTS = {
    **dict.fromkeys(HOOKS, "self, sim, now"),
    **{hook: f"self, sim, now, {more}" for hook, more in (("act", "action"), ("observe", "out"), ("filter", "seen"))},
    **dict.fromkeys(("props", "make"), "cls, robot"),
    **dict.fromkeys(("observed", "cautions"), "self, robot"),
    "metrics": "self, episodes",
    "verdict": "self, robot, metrics",
}
# The methods that return lists, each with a test for one element, and an example.
_LISTS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "observed": (lambda each: np.ndim(getattr(each, "signs", 0)) == 1, "Observed('way', [1, -1])"),
    "props": (lambda each: hasattr(each, "fault"), "Prop('ball', 'sphere', [0.1], (1, 0, 0))"),
    **dict.fromkeys(("cautions", "verdict"), (lambda each: isinstance(each, Caution), "Caution(None, 'Text.')")),
}


class Mistake(Exception):
    def __init__(self, place: str | int, cause: object) -> None:
        """`place` is a line, or the name of a class or of one of its methods."""
        super().__init__(cause)
        self.place = place


def vet_class(kind: Any) -> None:
    name = kind.__name__
    if not (hasattr(kind, "_fields") and "declared" in vars(kind)):
        raise Mistake(name, "a part is a NamedTuple that is marked @part(...)")
    for method, value in vars(kind).items():
        function, place = getattr(value, "__func__", value), f"{name}.{method}"
        if inspect.isfunction(function) and not method.startswith("_"):
            if method not in _ARGUMENTS:
                raise Mistake(place, unknown_name("hook", method, _ARGUMENTS))
            is_bound_rightly = isinstance(value, classmethod) == (is_of_class := _ARGUMENTS[method].startswith("cls"))
            if function.__code__.co_argcount != _ARGUMENTS[method].count(",") + 1 or not is_bound_rightly:
                raise Mistake(place, f"it must be `{'@classmethod ' * is_of_class}def {method}({_ARGUMENTS[method]})`")
    if hasattr(kind, "observe") != hasattr(kind, "observed"):
        raise Mistake(name, "a part needs both observe and observed, or neither")
    if hasattr(kind, "observe") and not kind.declared.exported:
        raise Mistake(name, "a part that observes must be exported")
    if kind.declared.when not in ("", *kind._fields):
        raise Mistake(name, unknown_name("field", kind.declared.when, kind._fields))


def vet_hooks(kinds: Sequence[Any]) -> None:
    """Ours too, since one may need a number that another keeps."""
    slots = slots_of(kinds)
    for kind, hook in ((kind, getattr(kind, hook)) for kind in kinds for hook in HOOKS if hook in vars(kind)):
        lines, first = inspect.getsourcelines(hook)
        nodes = list(ast.walk(ast.parse(textwrap.dedent("".join(lines)))))
        if hook.__name__ in ("pay", "ends") and not any(isinstance(node, ast.Return) and node.value for node in nodes):
            raise Mistake(first, f"{hook.__name__} must return {'a number' if hook.__name__ == 'pay' else 'a bool'}")
        for node in nodes:
            match node:
                case ast.Attribute(ast.Name(name), attr) if name == hook.__code__.co_varnames[2] and attr not in slots:
                    if is_ours(kind):
                        raise Mistake("TASK", f"its part {kind.__name__} needs now.{attr}, which no other part keeps")
                    raise Mistake(first + node.lineno - 1, unknown_name("name in now", attr, slots))
                case ast.Attribute(attr="random") | ast.Name("random"):
                    raise Mistake(first + node.lineno - 1, "only draw_goal gives numbers with which a run repeats")


def _is_numeric(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_numeric, value))
    return isinstance(value, int | float | np.ndarray | np.generic) and np.asarray(value).dtype.kind in "biuf"


def _read_only(value: Any) -> Any:
    """All envs share a part, and no checkpoint saves it."""
    return np.broadcast_to(value, value.shape) if isinstance(value, np.ndarray) else value


def complete(kind: Any, fail: Callable[[Mistake], Exception]) -> None:
    """Gives it the methods that it may leave out, and has what its own return looked at."""
    name, declared = kind.__name__, kind.declared
    make = getattr(kind, "make", lambda robot: kind(*(robot.options[field] for field in kind._fields)))
    metrics: Any = getattr(kind, "metrics", lambda *_: {})

    def checked_make(robot: Any) -> Any:
        if not (isinstance(made := make(robot), kind) and _is_numeric(made)):
            raise fail(Mistake(f"{name}.make", f"it must give a {name} of numbers and arrays, and not {made!r:.80}"))
        return kind._make(map(_read_only, made))

    def checked_metrics(self: Any, episodes: Any) -> Any:
        given, must = metrics(self, episodes), set(declared.metrics)
        if not (isinstance(given, dict) and must <= given.keys() <= {*must, *declared.reports}):
            raise fail(Mistake(f"{name}.metrics", f"it gives {given!r:.80}, and @part has metrics={declared.metrics}"))
        if not all(_is_numeric(value) and np.ndim(value) == 0 for value in given.values()):
            raise fail(Mistake(f"{name}.metrics", f"each metric must be one number, and it gives {given!r:.80}"))
        ends = [episode.last_info for episode in episodes if episode.last_info]
        return {each: np.mean([end[each] for end in ends] or np.nan) for each in declared.reports} | given

    def checked_list(method: Callable[..., Any], is_one: Callable[[Any], bool], example: str) -> Any:
        def checked(*given: Any) -> Any:
            if not (isinstance(things := method(*given), list) and all(map(is_one, things))):
                raise fail(Mistake(f"{name}.{method.__name__}", f"it must return a list, as in [{example}]"))
            for prop in things if method.__name__ == "props" else ():
                if fault := prop.fault():
                    raise fail(Mistake(f"{name}.props", f"the prop {prop.name!r} cannot be made: {fault}"))
            return things

        return checked

    kind.make, kind.metrics = checked_make, checked_metrics
    for method in _LISTS.keys() & vars(kind).keys():
        setattr(kind, method, checked_list(getattr(kind, method), *_LISTS[method]))
