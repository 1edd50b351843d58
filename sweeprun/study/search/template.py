"""A Jinja template of MJCF, within limits of time and size."""

import math
import os
import sys
import time
import traceback
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import SandboxedEnvironment

from sweeprun.encoding import to_text
from sweeprun.errors import UsageError, unknown_name
from sweeprun.robot.limits import MAX_XML_BYTES, MIB
from sweeprun.robot.source import Robot

_MATHS = {
    **{name: getattr(math, name) for name in ("pi", "sin", "cos", "tan", "atan2", "sqrt", "radians", "degrees")},
    **{function.__name__: function for function in (abs, min, max)},
}
_MOST_S, _MOST_BITS = 5, 1024
_TOO_LARGE = f"it makes over {MAX_XML_BYTES // MIB} MiB, or a number of over {_MOST_BITS} bits, which is the limit"


class _Limited(SandboxedEnvironment):
    intercepted_binops = frozenset(("**", "*", "+"))

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        """One such step can take hours or gigabytes, and cannot be interrupted."""
        bits = [value.bit_length() for value in (left, right) if isinstance(value, int)]
        lengths = [len(value) for value in (left, right) if isinstance(value, str | list | tuple)]
        repeats = next((value for value in (left, right) if isinstance(value, int) and operator == "*"), 1)
        is_huge = (
            len(bits) == 2 and (max(0, bits[0] - 1) * min(right, 2**20) if operator == "**" else sum(bits)) > _MOST_BITS
        )
        if is_huge or sum(lengths) * repeats > MAX_XML_BYTES:
            raise UsageError(_TOO_LARGE)
        return super().call_binop(context, operator, left, right)


def _as_mjcf(value: Any) -> Any:
    """MuJoCo's words are in lower case."""
    return str(value).lower() if value is None or isinstance(value, bool) else value


def has_blanks(path: str) -> bool:
    try:
        text = to_text(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    return "{{" in text or "{%" in text


class Template:
    def __init__(self, path: str, names: Collection[str]) -> None:
        self._path, self.folder = os.fspath(path), Path(path).absolute().parent
        self.sources: dict[str, str] = {}
        loader = jinja2.FunctionLoader(self._read)
        self._jinja = _Limited(
            loader=loader, undefined=jinja2.StrictUndefined, keep_trailing_newline=True, finalize=_as_mjcf
        )
        self._jinja.globals.update(_MATHS)
        self._jinja.filters.pop("center")  # it, too, makes text of any size in one step
        try:
            trees = self._trees(Path(path).name, {})
            self._template = self._jinja.get_template(Path(path).name)
            self._check_names(list(trees.values()), names)
        except jinja2.TemplateSyntaxError as error:
            raise UsageError(f"{error.name or self._path}, line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError):
            raise UsageError(f"{self._path} nests its brackets or blocks deeper than Python can. Nest fewer.") from None

    def _read(self, name: str) -> str:
        """Once, so that an edit cannot change a search under way."""
        if name not in self.sources:
            file = self.folder.joinpath(*name.split("/"))
            try:
                if ".." in name.split("/"):
                    raise UsageError(f"{self._path}: Jinja may include only files in its own folder, and not {name}.")
                self.sources[name] = to_text(file.read_bytes())
            except OSError as error:
                raise UsageError(f"the template {file} cannot be read: {error.strerror}.") from None
        return self.sources[name]

    def _trees(self, file: str, trees: dict[str, nodes.Template]) -> dict[str, nodes.Template]:
        trees[file] = self._jinja.parse(self._read(file), file)
        for other in filter(None, meta.find_referenced_templates(trees[file])):
            if other not in trees:
                self._trees(other, trees)
        return trees

    def _check_names(self, trees: list[nodes.Template], given: Collection[str]) -> None:
        """Only what is sure to be wrong is refused here. Any other missing name shows when it is rendered."""
        every = [node for tree in trees for node in tree.find_all(nodes.Name)]
        read, own = ({node.name for node in every if (node.ctx == "load") == wanted} for wanted in (True, False))
        own |= {macro.name for tree in trees for macro in tree.find_all(nodes.Macro)}
        undeclared = {name for tree in trees for name in meta.find_undeclared_variables(tree)}
        for name in sorted(undeclared - own - set(given)):
            raise UsageError(f"{self._path}: {unknown_name('name', name, given)} Give its values with --vary.")
        if all(None not in meta.find_referenced_templates(tree) for tree in trees):
            for name in sorted(set(given) - read):
                raise UsageError(
                    f"{self._path} never uses {name}. Write {{{{ {name} }}}} in it, or drop --vary {name}."
                )

    def _render(self, parameters: Mapping[str, Any]) -> str:
        deadline, pieces, size, tracer = time.monotonic() + _MOST_S, [], 0, sys.gettrace()

        def watch(frame: Any, *_: Any) -> Any:
            if time.monotonic() > deadline:
                raise UsageError(f"it takes over {_MOST_S} s to fill in, which is the limit. Make its loops shorter")
            return watch if frame.f_code.co_filename == "<template>" else None

        sys.settrace(watch)  # a loop that writes nothing gives no other chance to look at the clock
        try:
            for piece in self._template.generate(parameters):
                pieces.append(piece)
                if (size := size + len(piece)) > MAX_XML_BYTES:
                    raise UsageError(_TOO_LARGE)
        finally:
            sys.settrace(tracer)
        return "".join(pieces)

    def __call__(self, parameters: Mapping[str, Any]) -> Robot:
        try:
            return Robot.from_xml(self._render(parameters), base_dir=self.folder)
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
            cause = f"{self._path}{f', line {frames[-1].lineno}' if frames else ''}: {error}"
            # Arithmetic may fail for some values only.
            if isinstance(error, ArithmeticError | ValueError) and not isinstance(error, UsageError):
                return Robot(defect=cause)
            raise UsageError(f"{cause}.") from None
