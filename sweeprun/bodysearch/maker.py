"""From parameters to a robot: by a Jinja template, or by the user's function."""

import math
import os
import traceback
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import SandboxedEnvironment

from sweeprun.errors import UsageError, unknown_name
from sweeprun.robot.encoding import to_utf8
from sweeprun.robot.source import Robot, as_robot

Maker = Callable[[Mapping[str, Any]], Robot]
_MATHS = {
    **{name: getattr(math, name) for name in ("pi", "sin", "cos", "tan", "atan2", "sqrt", "radians", "degrees")},
    **{function.__name__: function for function in (abs, min, max)},
}


def maker_for(template: Any, names: Collection[str]) -> Maker:
    if not callable(template):
        return Template(template, names)

    def make(parameters: Mapping[str, Any]) -> Robot:
        return as_robot(template(dict(parameters)))

    return make


class Template:
    def __init__(self, path: Any, names: Collection[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"a search takes a template's path or a function, not {type(path).__name__}.")
        self._path, self._folder = os.fspath(path), Path(path).absolute().parent
        self._sources: dict[str, str] = {}
        loader = jinja2.FunctionLoader(self._read)
        self._jinja = SandboxedEnvironment(loader=loader, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
        self._jinja.globals.update({name: value for name, value in _MATHS.items() if name not in names})
        try:
            used = self._names_in(Path(path).name, set())
            self._template = self._jinja.get_template(Path(path).name)
        except jinja2.TemplateSyntaxError as error:
            raise UsageError(f"{error.name or self._path}, line {error.lineno}: {error.message}") from None
        for name in sorted(used - set(names)):
            raise UsageError(f"{self._path}: {unknown_name('name', name, names)} Give its values with --vary.")
        for name in sorted(set(names) - used):
            raise UsageError(f"{self._path} never uses {name}. Write {{{{ {name} }}}} in it, or drop --vary {name}.")

    def _read(self, name: str) -> str:
        """Once, so that an edit cannot change a search under way."""
        if name not in self._sources:
            file = self._folder.joinpath(*name.split("/"))
            try:
                if ".." in name.split("/"):
                    raise UsageError(f"{self._path}: Jinja may include only files in its own folder, and not {name}.")
                self._sources[name] = to_utf8(file.read_bytes()).decode().removeprefix("\ufeff")
            except OSError as error:
                raise UsageError(f"the template {file} cannot be read: {error.strerror}.") from None
        return self._sources[name]

    def _names_in(self, file: str, seen: set[str]) -> set[str]:
        tree = self._jinja.parse(self._read(file), file)
        names = meta.find_undeclared_variables(tree)
        # Jinja counts a name that is set in only one branch, or for an included file, as undeclared.
        own = {node.name for node in tree.find_all(jinja2.nodes.Name) if node.ctx != "load"}
        for other in set(filter(None, meta.find_referenced_templates(tree))) - seen:
            names |= self._names_in(other, seen | {file, other}) - own
        is_branchy = {
            node.name
            for branch in tree.find_all(jinja2.nodes.If)
            for node in branch.find_all(jinja2.nodes.Name)
            if node.ctx == "store"
        }
        return names - is_branchy

    def __call__(self, parameters: Mapping[str, Any]) -> Robot:
        try:
            return Robot.from_xml(self._template.render(parameters), base_dir=self._folder)
        except Exception as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
            cause = f"{self._path}{f', line {frames[-1].lineno}' if frames else ''}: {error}"
            # Arithmetic may fail for some values only.
            if isinstance(error, ArithmeticError | ValueError) and not isinstance(error, UsageError):
                return Robot(defect=cause)
            raise UsageError(f"{cause}.") from None
