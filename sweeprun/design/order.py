"""What the workshop is asked to make, as the user writes it: `--vary KIND:PATTERN` and `--motors FILE.toml`."""

import itertools
import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from sweeprun.encoding import to_text
from sweeprun.errors import NoMatch, UsageError, unknown_name
from sweeprun.robot.reading import Reading
from sweeprun.robot.source import Robot
from sweeprun.values import is_number, unquoted

SCALED_KINDS = ("length", "mass", "torque", "stiffness", "damping", "size")
MOTOR_KINDS = ("motor", "ratio")
_OTHER_KEYS = ("no_load_rpm", "corner_rpm", "phase_resistance", "motor_constant")


class Change(NamedTuple):
    kind: str
    pattern: str
    factor: float = 1.0

    @property
    def plain_name(self) -> str:
        """For tags and expressions, in which `mass` and `length` are taken."""
        words = re.findall(r"[^\W_]+", self.pattern) or ["all"] * (self.kind in ("mass", "length"))
        return "_".join([self.kind, *words])


def read_change(text: str) -> Change:
    kind, _, pattern = (part.strip() for part in text.partition(":"))
    if (kind := kind.lower()) not in SCALED_KINDS + MOTOR_KINDS:
        raise unknown_name("kind in --vary", kind, SCALED_KINDS + MOTOR_KINDS)
    if kind == "size" and pattern not in ("", "*"):
        raise UsageError(
            f"--vary size scales the whole robot, so it takes no pattern. For a part, use length:{pattern}."
        )
    return Change(kind, pattern or "*")


class Motor(NamedTuple):
    """As on its data sheet, in SI units, before any gear."""

    peak_torque: float
    no_load_speed: float
    continuous_torque: float = 0.0  # this and the rest are 0 if they are not known
    corner_speed: float = 0.0  # up to which it gives its peak torque
    rotor_inertia: float = 0.0
    mass: float = 0.0
    torque_constant: float = 0.0
    resistance: float = 0.0  # with which its heat is the current squared times this


class Fitting(NamedTuple):
    """A motor on the joints that match a pattern."""

    pattern: str
    motor: Motor
    ratio: float = 1.0  # 0 for the one that the joint has
    replaces: float = 0.0  # the kilograms of the old motor that its link's mass holds
    varies: str = ""  # "motor" or "ratio" if it is a search's choice of that alone, and no line of the file


def _joints_of(pattern: str, joints: Sequence[str]) -> set[str]:
    return {joint for joint in joints if fnmatchcase(joint.lower(), pattern.lower())}


def joints_varied(pattern: str, lines: Sequence[Fitting], joints: Sequence[str]) -> set[str]:
    """All that match. If the pattern is a line of the file, later lines for a part of its joints stay exceptions."""
    matched, patterns = _joints_of(pattern, joints), [line.pattern for line in lines]
    later = patterns[patterns.index(pattern) + 1 :] if pattern in patterns else []
    return matched.difference(*(own for other in later if (own := _joints_of(other, joints)) < matched))


def _choices_by_joint(kind: str, fittings: Sequence[Fitting], joints: Sequence[str]) -> dict[str, Fitting]:
    """Of two choices, that for a part of the other's joints is the exception, whichever was given first."""
    lines = [each for each in fittings if not each.varies]
    choices = {each: joints_varied(each.pattern, lines, joints) for each in fittings if each.varies == kind}
    for (first, its), (second, others) in itertools.combinations(choices.items(), 2):
        if its & others and not (its < others or others < its):
            both = f"--vary {kind}:{first.pattern} and {kind}:{second.pattern}"
            raise NoMatch(f"{both} both choose for {min(its & others)}. Narrow one pattern.")
    chosen = {joint: each for each in sorted(choices, key=lambda each: -len(choices[each])) for joint in choices[each]}
    for each in choices.keys() - chosen.values():
        raise NoMatch(f"narrower patterns take every joint of --vary {kind}:{each.pattern}. Vary those, and drop this.")
    return chosen


def fittings_by_joint(fittings: Sequence[Fitting], joints: Sequence[str]) -> dict[str, Fitting]:
    """The file's last line that matches each, with a search's motor and ratio in its place. Raises NoMatch."""
    fitted = {joint: each for each in fittings if not each.varies for joint in _joints_of(each.pattern, joints)}
    for joint, choice in _choices_by_joint("motor", fittings, joints).items():
        fitted[joint] = fitted.get(joint, choice)._replace(motor=choice.motor)
    for joint, choice in sorted(_choices_by_joint("ratio", fittings, joints).items()):
        if joint not in fitted:
            raise NoMatch(
                f"--vary ratio:{choice.pattern} matches {joint}, which has no motor under [joints]. Add its line."
            )
        fitted[joint] = fitted[joint]._replace(ratio=choice.ratio)
    return fitted


class Catalogue(NamedTuple):
    motors: dict[str, Motor]
    fittings: list[Fitting]

    def motor(self, name: Any) -> Motor:
        if name not in self.motors:
            raise unknown_name("motor", str(name), self.motors)
        return self.motors[name]

    def fitted(self, choices: Mapping[Change, Any]) -> list[Fitting]:
        """The file's lines, and then a search's motors and ratios."""
        return self.fittings + [
            Fitting(change.pattern, self.motor(value), 0.0, varies="motor")
            if change.kind == "motor"
            else Fitting(change.pattern, Motor(0.0, 0.0), float(value), varies="ratio")
            for change, value in choices.items()
        ]

    def own_choice(self, change: Change, joints: Sequence[str]) -> str | float | None:
        """The motor or the ratio that the file gives all of its joints. None if they have several, or none."""
        fitted, varied = fittings_by_joint(self.fittings, joints), joints_varied(change.pattern, self.fittings, joints)
        names = {motor: name for name, motor in self.motors.items()}
        lines = [fitted.get(joint) for joint in varied]
        own = {line and (line.ratio if change.kind == "ratio" else names[line.motor]) for line in lines}
        return own.pop() if len(own) == 1 else None


class Order(NamedTuple):
    urdf: Robot | None
    files: dict[str, bytes]  # or else MJCF, as robot.xml with its assets
    changes: Sequence[Change]
    fittings: Sequence[Fitting]
    reading: Reading = Reading()
    only_compiles: bool = False


class Made(NamedTuple):
    xml: str
    assets: dict[str, bytes]
    notices: list[str]
    motor_joints: list[str]
    paths: Sequence[str] = ()  # of the files that a URDF was read from


class OwnMutation(NamedTuple):
    """The function of `--mutate`."""

    data: bytes  # its file's; or with a `sys_path`, the function as a pickle
    path: str
    function: str
    limit: float  # in seconds, for one call
    sys_path: Sequence[str] = ()

    @property
    def label(self) -> str:
        return f"the mutation {self.function}" if self.sys_path else f"--mutate {self.path}"


class Breeding(NamedTuple):
    seed: tuple[int, int] | None = None  # None only makes a first body ready
    limbs: tuple[int, int] = (0, 0)
    most_mass: float = math.inf
    own: OwnMutation | None = None


class Bred(NamedTuple):
    xml: str
    assets: dict[str, bytes]
    change: str
    is_restructured: bool  # it has gained or lost a joint
    mass: float
    limbs: int
    motors: int
    notices: tuple[str, ...]  # of a first body. They hold for its descendants too


def _numbers(where: str, table: Any, known: Sequence[str]) -> dict[str, float]:
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table, not {table!r}.")
    numbers = {}
    for name, value in table.items():
        if name not in known:
            raise unknown_name(f"key in {where}", name, known)
        if not is_number(value := unquoted(value)) or not 0 <= value < math.inf:
            raise UsageError(f"{where}.{name} must be a number, zero or more, not {value!r}.")
        numbers[name] = float(value)
    return numbers


def _motor(name: str, table: Any) -> Motor:
    given = _numbers(where := f"motors.{name}", table, (*Motor._fields, *_OTHER_KEYS))
    if len(ways := [key for key in ("resistance", "phase_resistance", "motor_constant") if key in given]) > 1:
        raise UsageError(f"{where} has both {ways[0]} and {ways[1]}, and each gives its heat loss. Keep one.")
    if "phase_resistance" in given:  # each of three phases has half the square of the peak current, on average
        given["resistance"] = 1.5 * given.pop("phase_resistance")
    if constant := given.pop("motor_constant", 0.0):
        given.update(torque_constant=constant, resistance=1.0)
    for speed in ("no_load", "corner"):
        if f"{speed}_rpm" in given and f"{speed}_speed" in given:
            raise UsageError(f"{where} has both {speed}_rpm and {speed}_speed. Keep one.")
        given.setdefault(f"{speed}_speed", given.pop(f"{speed}_rpm", 0.0) * math.pi / 30)
    motor = Motor(**{"peak_torque": 0.0, **given})
    if not (motor.peak_torque and motor.no_load_speed):
        raise UsageError(f"{where} needs a peak_torque, and a no_load_speed in rad/s or a no_load_rpm.")
    if motor.continuous_torque > motor.peak_torque or motor.corner_speed >= motor.no_load_speed:
        raise UsageError(
            f"in {where}, the continuous torque and the corner speed must be below the peak and no-load ones."
        )
    if bool(motor.torque_constant) != bool(motor.resistance):
        raise UsageError(f"{where} needs both torque_constant and resistance for its heat loss, or neither.")
    return motor


def _catalogue(content: dict[str, Any]) -> Catalogue:
    for name in content.keys() - {"motors", "joints"}:
        raise unknown_name("table", name, ("motors", "joints"))
    motors, joints = content.get("motors"), content.get("joints", {})
    if not isinstance(motors, dict) or not isinstance(joints, dict):
        raise UsageError('it needs [motors.NAME] tables, and under [joints] lines such as "*" = { motor = "NAME" }.')
    catalogue = Catalogue({name: _motor(name, table) for name, table in motors.items()}, [])
    for pattern, given in joints.items():
        table = dict(given) if isinstance(given, dict) else {"motor": given}
        motor = catalogue.motor(str(table.pop("motor", "")))
        numbers = _numbers(f"joints.{pattern}", table, ("ratio", "replaces"))
        fitting = Fitting(pattern, motor, numbers.get("ratio", 1.0), numbers.get("replaces", 0.0))
        if not fitting.ratio:
            raise UsageError(f"joints.{pattern}.ratio must be above zero.")
        catalogue.fittings.append(fitting)
    return catalogue


def no_joints(path: str) -> UsageError:
    return UsageError(f'--motors: {path} puts no motor on any joint. Add a [joints] table, with "*" = "MOTOR".')


def read_motors(path: str) -> Catalogue:
    try:
        return _catalogue(tomllib.loads(to_text(Path(path).expanduser().read_bytes())))
    except OSError as error:
        raise UsageError(f"--motors: {path} cannot be read: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"--motors: {path}: {error}") from None
