"""Reads an element's values as MuJoCo 2.3.3 did: through its default class and the compiler's units."""

import math
import re

from sweeprun.errors import InvalidRobot
from sweeprun.robot.legacy import frames
from sweeprun.robot.legacy.frames import Frame, Vector
from sweeprun.robot.markup import Element
from sweeprun.robot.model import Model

# The first that is given wins, even when it comes from a default class and a later one does not.
ORIENTATIONS = ("euler", "zaxis", "xyaxes", "axisangle", "quat")
_NUMBER = re.compile(r"[+-]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+")
_LARGEST = 1e50  # keeps every product finite


class Dialect:
    """The compiler settings and default classes of one model."""

    def __init__(self, model: Model) -> None:
        self.compiler = model.compiler
        self.compilers = model.compilers()
        for compiler in self.compilers:
            if not re.fullmatch("[xyzXYZ]{3}", compiler.get("eulerseq", "xyz")):
                raise InvalidRobot(f"{compiler.describe('eulerseq')}: give three of the letters xyzXYZ.")
        self.radians_per_unit = 1.0 if self.compiler.get("angle") == "radian" else math.pi / 180
        self._classes: dict[str, list[Element]] = {"main": []}
        self._parents: dict[str, str] = {}
        pending = [(top, "main") for top in reversed(model.root.find("default"))]
        while pending:
            default, name = pending.pop()
            self._classes.setdefault(name, []).extend(default.children)
            for nested in default.find("default"):
                nested_name = nested.get("class")
                if not nested_name or nested_name == "main" or nested_name in self._parents:
                    raise InvalidRobot(f"{nested.describe('class')}: give this class a name of its own.")
                self._parents[nested_name] = name
                pending.append((nested, nested_name))

    def defaults(self) -> list[Element]:
        return [element for elements in self._classes.values() for element in elements]

    def values(self, element: Element, childclass: str = "main", *, tag: str | None = None) -> "Values":
        """The element with the defaults for `tag`, which is usually its own, behind it."""
        name: str | None = element.get("class") or childclass
        if name not in self._classes:
            raise InvalidRobot(f'{element.describe("class")}: there is no default class "{name}". Define it.')
        sources = [element]
        while name:
            sources += [default for default in reversed(self._classes[name]) if default.tag == (tag or element.tag)]
            name = self._parents.get(name)
        return Values(sources, self)


class Values:
    """An element's attributes, with those that it inherits."""

    def __init__(self, sources: list[Element], dialect: Dialect) -> None:
        self.element = sources[0]
        self._sources = sources
        self._dialect = dialect

    def _source(self, name: str) -> Element | None:
        return next((source for source in self._sources if source.get(name).strip()), None)

    def has(self, name: str) -> bool:
        return self._source(name) is not None

    def text(self, name: str, default: str = "") -> str:
        source = self._source(name)
        return source.get(name) if source else default

    def vector(self, name: str, default: Vector) -> Vector:
        """As many numbers as `default` has."""
        source = self._source(name)
        if source is None:
            return default
        numbers = _numbers(source, name)
        if len(numbers) != len(default):
            raise self.fault(name, f"it needs {len(default)} numbers and has {len(numbers)}")
        return numbers

    def size(self) -> Vector:
        """A size may be given in part, and inherits the rest."""
        size = [0.005] * 3 if self.element.tag == "site" else [0.0] * 3
        for source in reversed(self._sources):
            numbers = _numbers(source, "size")
            if len(numbers) > 3:
                raise self.fault("size", "it has more than 3 numbers")
            size[: len(numbers)] = numbers
        return size

    def ends(self) -> tuple[Vector, Vector]:
        numbers = self.vector("fromto", (0.0,) * 6)
        return numbers[:3], numbers[3:]

    def frame(self) -> Frame:
        """Where the element lies, in the coordinates that the file is written in."""
        if not self.has("fromto"):
            return Frame(self.vector("pos", frames.ORIGIN), self.orientation())
        start, end = self.ends()
        if any(self.vector("pos", frames.ORIGIN)):
            raise self.fault("pos", "pos and fromto exclude each other")
        if math.dist(start, end) < 1e-7:
            raise self.fault("fromto", "its two ends coincide")
        middle = [(a + b) / 2 for a, b in zip(start, end, strict=True)]
        return Frame(middle, frames.from_z_axis(frames.subtract(start, end)))

    def orientation(self) -> Vector:
        own = list(filter(self.element.get, ORIENTATIONS))
        if len(own) > 1:
            raise self.fault(own[0], f"{own[0]} and {own[1]} both give the orientation")
        name = next(filter(self.has, ORIENTATIONS), None)
        try:
            return self._orientation_from(name) if name else frames.NO_ROTATION
        except ValueError as error:
            raise self.fault(name or "", str(error)) from None

    def _orientation_from(self, name: str) -> Vector:
        scale = self._dialect.radians_per_unit
        if name == "euler":
            angles = [angle * scale for angle in self.vector(name, frames.ORIGIN)]
            return frames.from_euler(angles, self._dialect.compiler.get("eulerseq", "xyz"))
        if name == "zaxis":
            return frames.from_z_axis(self.vector(name, frames.ORIGIN))
        if name == "xyaxes":
            axes = self.vector(name, (0.0,) * 6)
            return frames.from_xy_axes(axes[:3], axes[3:])
        numbers = self.vector(name, frames.NO_ROTATION)
        if name == "axisangle":
            return frames.from_axis_angle(numbers[:3], numbers[3] * scale)
        return frames.unit(numbers) if any(numbers) else frames.NO_ROTATION

    def fault(self, name: str, problem: str) -> InvalidRobot:
        return _fault(self._source(name) or self.element, name, problem)


def _numbers(element: Element, name: str) -> list[float]:
    words = element.get(name).split()
    if not all(_NUMBER.fullmatch(word) and abs(float(word)) < _LARGEST for word in words):
        raise _fault(element, name, "it must be plain numbers, separated by spaces")
    return [float(word) for word in words]


def _fault(element: Element, name: str, problem: str) -> InvalidRobot:
    return InvalidRobot(f"{element.describe(name)}: {problem}. Correct that attribute.")
