"""What the workshop is asked to make, as the user writes it: `--vary KIND:PATTERN` and `--motors FILE.toml`."""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sweeprun.encoding import to_utf8
from sweeprun.errors import UsageError, unknown_name
from sweeprun.robot.urdf import Urdf
from sweeprun.values import is_number, unquoted

SCALED_KINDS = ("length", "mass", "torque", "stiffness", "damping", "size")
MOTOR_KINDS = ("motor", "ratio")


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
    resistance: float = 0.0


class Fitting(NamedTuple):
    """A motor on the joints that match a pattern."""

    pattern: str
    motor: Motor
    ratio: float = 1.0
    replaces: float = 0.0  # the kilograms of the old motor that its link's mass holds


class Catalogue(NamedTuple):
    motors: dict[str, Motor]
    fittings: list[Fitting]

    def motor(self, name: Any) -> Motor:
        if name not in self.motors:
            raise unknown_name("motor", str(name), self.motors)
        return self.motors[name]

    def fitted(self, choices: Mapping[Change, Any]) -> list[Fitting]:
        """With a search's motors and ratios in place of the file's. Later patterns override earlier ones."""
        fittings = {fitting.pattern: fitting for fitting in self.fittings}
        for change, value in sorted(choices.items(), key=lambda pair: pair[0].kind):
            if change.kind == "motor":
                old = fittings.get(change.pattern) or Fitting(change.pattern, self.motor(value))
                fittings[change.pattern] = old._replace(motor=self.motor(value))
            elif change.pattern in fittings:
                fittings[change.pattern] = fittings[change.pattern]._replace(ratio=float(value))
            else:
                known = ", ".join(fittings) or "none"
                raise UsageError(
                    f"--vary ratio:{change.pattern} needs a motor for that very pattern (there are: {known})."
                )
        return list(fittings.values())


class Order(NamedTuple):
    urdf: Urdf | None
    files: dict[str, bytes]  # or else MJCF, as robot.xml with its assets
    changes: Sequence[Change]
    fittings: Sequence[Fitting]


class Made(NamedTuple):
    xml: str
    assets: dict[str, bytes]
    notices: list[str]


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
    given = _numbers(where := f"motors.{name}", table, (*Motor._fields, "no_load_rpm", "corner_rpm"))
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
        fitting = Fitting(pattern, motor, **_numbers(f"joints.{pattern}", table, ("ratio", "replaces")))
        if not fitting.ratio:
            raise UsageError(f"joints.{pattern}.ratio must be above zero.")
        catalogue.fittings.append(fitting)
    return catalogue


def read_motors(path: str) -> Catalogue:
    try:
        return _catalogue(tomllib.loads(to_utf8(Path(path).expanduser().read_bytes()).decode("utf-8-sig")))
    except OSError as error:
        raise UsageError(f"--motors: {path} cannot be read: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise UsageError(f"--motors: {path}: {error}") from None
