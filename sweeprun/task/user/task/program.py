"""A task file in a child process. The hooks of all its own parts are one C function, whose frame is an env's row."""

import ast
import ctypes
import inspect
import math
import os
import traceback
import weakref
from functools import cache
from typing import Any

import numba
import numpy as np

from sweeprun.errors import UsageError
from sweeprun.store.task_files import TASK_FILES, TaskFile
from sweeprun.task.catalogue import parts as catalogue
from sweeprun.task.envs.guard import BLOW_UP_WARNINGS, MAX_SQUARED_STATE
from sweeprun.task.kernels import compiled, primitives
from sweeprun.task.kernels.compiled import ACTIONS, HOOK, NUMBERS, PARTS, STATE, as_floats, sim_at
from sweeprun.task.kernels.primitives import doubles_at, integers_at
from sweeprun.task.kernels.rules import HOOKS, Rules, is_ours, slots_of
from sweeprun.task.spec import Part
from sweeprun.task.user.program import NotCompiled, Program, ProgramError, at_line, jitable
from sweeprun.task.user.task.outline import Definition, task_from
from sweeprun.task.user.task.vetting import Mistake, complete, vet_class, vet_hooks

# Arrays, unlike the pointers that our own hooks get, refuse an index that is out of range.
_BODIES = {
    "act": "{call}, _carray(_as_floats(row[{numbers}]), row[{actions}])); return 0.0",
    "pay": "return 1.0 * {call})",
    "ends": "return 1.0 if {call}) else 0.0",
    "observe": "out = _columns(row, {at}, {at} + 2); out[:] = _nan; {call}, out); return out.sum()",
    "filter": "out = _columns(row, {first}, {end}); {call}, out); return out.sum()",
}


@jitable  # type: ignore[untyped-decorator]
def _columns(row: Any, first: int, end: int) -> Any:
    """Of the observation, between those of the parts at these two places of the row."""
    return numba.carray(doubles_at(int(row[NUMBERS] + 8 * row[first + 1])), int(row[end + 1] - row[first + 1]))


class TaskProgram(Program):
    NOUN, RESULT, BUSY = "task", compiled.RESULT, compiled.BUSY

    def __init__(self, file: TaskFile) -> None:
        compiled.register_kernels()
        super().__init__(file["text"].encode(), file["id"], os.path.basename(file["path"]))
        # Any function of the file may be called from a hook, whether or not it is marked @kernel.
        primitives.KERNELS[:] = [each for each in primitives.KERNELS if each.__module__ != self.module.__name__]
        self._lines, self._envs, self._compiled = self._find_lines(), dict[int, Any](), dict[Any, Any]()
        if not isinstance(definition := getattr(self.module, "TASK", None), Definition):
            raise ProgramError(
                f"{self.name} needs a line `TASK = define_task(...)`. For a gymnasium env, use --env MODULE:FACTORY"
            )
        try:
            own: dict[str, Any] = {each.__name__: each for each in definition.parts if isinstance(each, type)}
            for kind in own.values():
                vet_class(kind)
            self.outline = _outline_of(definition, file)
            self.task = task_from({**file, "outline": self.outline})
            self.kinds = [own.get(each.rules) or each.kind() for each in self.task.parts]
            names = [kind.__name__ for kind in self.kinds]
            for name in (name for name in names if names.count(name) > 1):
                raise Mistake(name, f"two of its parts are called {name}. Rename one, or leave it out")
            vet_hooks(self.kinds)
        except Mistake as mistake:
            raise self.error_for(mistake) from None
        except (UsageError, TypeError) as error:
            raise self.error_for(Mistake("TASK", error)) from None
        hooks = [getattr(kind, hook) for kind in own.values() for hook in HOOKS if hook in vars(kind)]
        for function in {*hooks, *filter(inspect.isfunction, vars(self.module).values())}:
            if function.__module__ == self.module.__name__:
                jitable(function)
        for kind in own.values():
            kind.program = self
            complete(kind, self.error_for)

    def _find_lines(self) -> dict[str, int]:
        lines = {}
        for node in ast.walk(ast.parse(self.data)):
            if isinstance(node, ast.ClassDef):
                lines[node.name] = node.lineno
                lines |= {f"{node.name}.{f.name}": f.lineno for f in node.body if isinstance(f, ast.FunctionDef)}
            elif isinstance(node, ast.Name) and node.id == "TASK":
                lines.setdefault("TASK", node.lineno)
        return lines

    def _line_of(self, place: str | int) -> int:
        if isinstance(place, int):
            return place
        return self._lines.get(place) or self._lines.get(place.partition(".")[0]) or self._lines.get("TASK", 1)

    def error_for(self, mistake: Mistake) -> ProgramError:
        line = traceback.FrameSummary(self.path, self._line_of(mistake.place), str(mistake.place))
        return ProgramError(self.says("has a mistake", [line], str(mistake)))

    def attach(self, rules: Rules, row: Any, data: Any) -> None:
        """For each env."""
        if (key := compiled.outline_of(tuple(rules.parts))) not in self._compiled:
            try:
                self._compiled[key] = self._compile(rules)
            except NotCompiled as why:
                raise ProgramError(f"the task {self.name} has a mistake: {why}") from None
        row[compiled.FAST], row[compiled.IN_PYTHON] = self._compiled[key].address, self.in_python
        self.frames[row.ctypes.data], self._envs[row.ctypes.data] = row, (rules, data)
        weakref.finalize(row, self._envs.pop, row.ctypes.data)

    def _compile(self, rules: Rules) -> Any:
        names = {"_integers_at": integers_at, "_sim_at": sim_at, "_now_at": compiled.now_at(self.kinds)}
        names |= {"_carray": numba.carray, "_as_floats": as_floats, "_columns": _columns, "_nan": math.nan}
        text = "def _sweeprun_call(address):\n row, sim = _integers_at(address), _sim_at(address)\n return 0.0"
        function, types = at_line(text, self._line_of("TASK")), []
        for n, each in enumerate(rules.parts):
            for hook in (hook for hook in HOOKS if hook in vars(type(each)) and not is_ours(type(each))):
                code, at = n * len(HOOKS) + HOOKS.index(hook), PARTS + 2 * n
                types.append(numba.typeof(each))
                names |= {f"_hook{code}": getattr(type(each), hook), f"_read{code}": compiled.reader_of(types[-1])}
                call = f"_hook{code}(_read{code}(row[{at}]), sim, _now_at(row[{STATE}])"
                places = {"at": at, "first": PARTS, "end": PARTS + 2 * len(rules.parts)}
                body = _BODIES.get(hook, "{call}); return 0.0")
                body = body.format(call=call, numbers=NUMBERS, actions=ACTIONS, **places)
                line = self._line_of(f"{type(each).__name__}.{hook}")
                function.body.insert(-1, at_line(f"if row[{HOOK}] == {code}: {body}", line))
        variant = f"{types} {ast.unparse(function)} {slots_of(self.kinds)}"
        return self.compile(ast.Module([function], []), names, variant)

    def evaluate(self, address: int) -> float:
        """Only after a failure, so it always raises; unless the physics has blown up, which ends the episode."""
        row, (rules, data) = self.frames[address], self._envs[address]
        is_bounded = np.sum(np.r_[data.qpos, data.qvel] ** 2) < MAX_SQUARED_STATE
        if data.warning.number[BLOW_UP_WARNINGS].any() or not is_bounded:
            return 0.0
        n, hook = row[HOOK] // len(HOOKS), HOOKS[row[HOOK] % len(HOOKS)]
        fields = [(name, ctypes.c_double) for name in slots_of(self.kinds)]
        now = type("Now", (ctypes.Structure,), {"_fields_": fields}).from_address(int(row[STATE]))  # type: ignore[attr-defined]
        given = []
        if hook == "act":
            given = [np.ctypeslib.as_array((ctypes.c_float * row[ACTIONS]).from_address(int(row[NUMBERS])))]
        elif hook in ("observe", "filter"):
            given = [_columns(row, *((PARTS + 2 * n, PARTS + 2 * n + 2) if hook == "observe" else (PARTS, -2)))]
        with np.errstate(all="ignore"):
            result = getattr(rules.parts[n], hook)(sim_at(address), now, *given)
        cause = f"it returned {result}" if hook == "pay" else "it fails when compiled, though not in Python"
        if given and (bad := np.flatnonzero(~np.isfinite(given[0]))).size:
            cause = f"its number {bad[0]} (of the {given[0].size} in `observed`) is not written, or is not finite"
        cause += "".join(f", and now.{name} is {x}" for name, _ in fields if not math.isfinite(x := getattr(now, name)))
        raise self.error_for(Mistake(f"{type(rules.parts[n]).__name__}.{hook}", cause))


def _outline_of(definition: Definition, file: TaskFile) -> dict[str, Any]:
    ours = {each.rules: name for name, each in vars(catalogue).items() if isinstance(each, Part)}
    parts, own, kwargs = [], [], dict(definition.kwargs)
    for each in definition.parts:
        if isinstance(each, Part):
            parts.append([ours[each.rules], []])
        elif isinstance(each, type):
            kind: Any = each
            own.append(kind)
            parts.append([kind.__name__, [*dict.fromkeys((*kind.declared.reports, *kind.declared.metrics))]])
            for name, value in kind._field_defaults.items() if not hasattr(kind, "make") else ():
                kwargs.setdefault(name, float(value) if kind.__annotations__[name] is float else value)
        else:
            raise Mistake("TASK", f"{each!r:.60} is no part. List the classes themselves, and write *SENSES and *COSTS")
    outline = {"parts": parts, "own": [kind.__name__ for kind in own], "kwargs": {}, "defaults": {}}
    outline |= {"rank_by": definition.rank_by, "pay_unit": str(definition.pay_unit)}  # type: ignore[dict-item]
    usual = task_from({**file, "outline": outline})
    for name, value in kwargs.items():
        if name in usual.kwargs or type(value) not in (bool, int, float, str):
            raise Mistake("TASK", f"its kwarg {name} needs a name of its own, and one number or word as its default")
    for kind in (kind for kind in own if not hasattr(kind, "make")):
        for name in set(kind._fields) - {*kwargs, *usual.kwargs}:
            raise Mistake(kind.__name__, f"its field {name} needs a default, or a `make` that works it out")
    outline["kwargs"] = kwargs
    return outline | {"defaults": task_from({**file, "outline": outline}).read_kwargs(definition.defaults)}


@cache
def load_task(env: str) -> TaskProgram:
    return TaskProgram(TASK_FILES[env])
