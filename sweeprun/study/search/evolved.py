"""The bodies of `sweeprun evolve`: the given robots, and then each a mutation of an earlier trial's."""

import hashlib
import logging
import math
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweeprun.design.order import Bred, Breeding, OwnMutation, no_joints, read_motors
from sweeprun.design.workshop import bred, built
from sweeprun.errors import InvalidRobot, SweeprunError, UsageError
from sweeprun.results.criterion import Criterion
from sweeprun.results.expression import Expression
from sweeprun.robot.discover import expand
from sweeprun.robot.source import Robot, as_robot, label_of, stem_of
from sweeprun.settings import Settings
from sweeprun.store.atomic import digest_of, write_files
from sweeprun.store.trials import SearchRecord, Trial
from sweeprun.study.search.bodies import Bodies, Sampler, as_list
from sweeprun.study.search.population import Population
from sweeprun.task.user.files import read_user_file
from sweeprun.values import parse_count, parse_flag, plural

_RECOVERY = 2  # times as many steps, for a child that has gained or lost a joint
_MOST_LIMBS = 8
HANG_S = 60.0
_MOST_FAULTS, _MOST_HANGS = 20, 3  # in a row
_MOST_TOLD = 10


def _read_limbs(given: Any) -> tuple[int, int]:
    ends = [str(end).strip() for end in (given if isinstance(given, tuple | list) else str(given).split(":"))]
    if len(ends) > 2 or not all(end.isdecimal() for end in ends) or not ends or int(ends[0]) > int(ends[-1]):
        raise UsageError(f"--limbs must be LOW:HIGH in whole numbers, the lower first, as in 2:6, and not {given!r}.")
    return int(ends[0]), int(ends[-1])


def _read_mutation(given: Any) -> OwnMutation:
    if callable(given):
        import cloudpickle

        try:
            data = cloudpickle.dumps(given)
        except Exception as error:  # whatever it refers to may raise anything
            raise UsageError(f"mutate runs in a process of its own, and cannot be sent there: {error}.") from None
        path = getattr(getattr(given, "__code__", None), "co_filename", "")
        return OwnMutation(data, path, getattr(given, "__name__", "mutate"), HANG_S, [*map(os.path.abspath, sys.path)])
    path, function = re.fullmatch(r"(?s)(.*?)(?::([^\W\d]\w*))?", str(given)).groups("mutate")  # type: ignore[union-attr]
    return OwnMutation(read_user_file("--mutate", path), path, function, HANG_S)


def _read_robots(given: Any) -> list[Robot]:
    robots: list[Robot] = []
    for robot in map(as_robot, as_list(given)):
        robots += map(Robot.from_path, expand(robot.path)) if robot.path else [robot]
    if not robots:
        raise UsageError("an evolution needs a robot to start from. Name an MJCF or URDF file.")
    return robots


def _robot(xml: str, assets: Mapping[str, bytes]) -> Robot:
    return replace(Robot.from_xml(xml, assets=assets), is_built=True)


def _name_of(robot: Robot) -> str:
    return robot.name or (stem_of(robot.path) if robot.path else "xml")


def _digest(assets: Mapping[str, bytes]) -> str:
    return digest_of({name: hashlib.sha256(data).hexdigest() for name, data in assets.items()})[:12]


def _write(robot: Robot, stem: str, folder: Path) -> str:
    """Beside the other bodies that have the same assets. Returns its path from the folder."""
    home = folder / "bodies" / _digest(robot.assets)
    new = {f"assets/{name}": data for name, data in robot.assets.items() if not (home / "assets" / name).exists()}
    write_files(home, {**new, f"{stem}.xml": (robot.xml or "").encode()})
    return str((home / f"{stem}.xml").relative_to(folder))


def _read(path: Path) -> Robot:
    home = path.parent / "assets"
    try:
        assets = {str(each.relative_to(home)): each.read_bytes() for each in home.rglob("*") if each.is_file()}
        return _robot(path.read_bytes().decode(), assets)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Evolve from best.xml in another --out.") from None


class Evolved(Bodies):
    command = "evolve"
    keywords = ("robots", "limbs", "mutate", "child_steps", "inherit")
    defaults = {"steps": "200k", "stop_early": False}  # noqa: RUF012
    names = ("limbs", "motors", "generation")
    source = "a starting robot"
    method, trials, usual_trials = "evolution", 200, 200

    def __init__(self, given: Mapping[str, Any], settings: Settings, criteria: Sequence[Criterion]) -> None:
        super().__init__(given, settings, criteria)
        self._own = _read_mutation(given["mutate"]) if "mutate" in given else None
        self._child_steps = parse_count("--child-steps", given["child_steps"]) if "child_steps" in given else None
        self.inherits = parse_flag("inherit", given.get("inherit", True)) and settings.trainer.is_ours
        self.trial_share = 0.12 if self.inherits else 1.0
        limbs = _read_limbs(given["limbs"]) if "limbs" in given else None
        self._ancestors = [*map(self._ancestor, robots := _read_robots(given.get("robots")))]
        self.starts = [
            {"limbs": each.limbs, "motors": each.motors, "generation": 0, "ancestor": _name_of(robot)}
            for robot, each in zip(robots, self._ancestors, strict=True)
        ]
        # Left to itself it would only grow. The user's own bounds, or own mutations, take the place of this one.
        where = [name for text in as_list(given.get("where")) for name in Expression("--where", text).names]
        is_bounded = self._own or "mass" in where or any("mass" in each.fitness.names for each in criteria)
        self._most_mass = math.inf if is_bounded else max(each.mass for each in self._ancestors)
        most_limbs = sys.maxsize if self._own else max(_MOST_LIMBS, *(each.limbs for each in self._ancestors))
        self._limbs = limbs or (0, most_limbs)
        self.terms = {
            "--limbs": limbs and "{}:{}".format(*limbs),
            "--mutate": bool(self._own),
            "robots": len(self.starts),
        }
        self._assets: dict[str, dict[str, bytes]] = {}  # by their digest. Most trials share them
        self._faults, self._told = list[float](), set[str | None]()  # the seconds of those in a row; their reasons

    def _ancestor(self, robot: Robot) -> Bred:
        if robot.settings:
            raise UsageError(f"{label_of(robot)} has settings of its own. Give them to evolve, for all bodies alike.")
        motors, robot = self._settings.motors, replace(robot, name=label_of(robot))
        fittings = read_motors(motors).fittings if motors and not robot.is_built else []
        if motors and not (fittings or robot.is_built):
            raise no_joints(motors)
        try:
            robot = built(robot, self._settings.reading, (), fittings)
            made = bred(robot, Breeding(own=self._own))
        except InvalidRobot as error:
            raise UsageError(f"{error}") from None
        return made._replace(notices=tuple(dict.fromkeys((*robot.notices, *made.notices))))

    def new_sampler(self, record: SearchRecord, slots: int) -> Sampler:
        self._record = record
        return Population(record, len(self.starts), slots, self._settings.seed, self._tell_of)

    def _tell_of(self, rejected: Trial) -> None:
        if self._own and rejected.reason not in self._told and len(self._told) < _MOST_TOLD:
            self._told.add(rejected.reason)
            logging.getLogger("sweeprun").warning(
                f"A mutated body is left out, and counts as no trial: {rejected.reason}."
            )

    def pilot(self) -> Robot:
        return _robot(self._ancestors[0].xml, self._ancestors[0].assets)

    def make(self, trial: Trial, folder: Path) -> Robot:
        return replace(self._body_of(trial, folder), notices=self._ancestors[trial.memory["ancestor"]].notices)

    def _body_of(self, trial: Trial, folder: Path) -> Robot:
        if "file" in trial.memory:
            return _read(folder / trial.memory["file"])
        made = self._ancestors[trial.memory["ancestor"]]
        if trial.number >= len(self.starts):
            parent = self._record.named[trial.parent] if trial.parent else None
            try:
                made = self._child_of(self._body_of(parent, folder) if parent else _robot(made.xml, made.assets), trial)
            except InvalidRobot as error:
                return Robot(defect=str(error).removeprefix("candidate: "))
            theirs = (parent or self._record.trials[trial.memory["ancestor"]]).parameters
            own = {"limbs": made.limbs, "motors": made.motors, "generation": theirs["generation"] + 1}
            trial.parameters = theirs | own
            trial.change, trial.memory["is_restructured"] = made.change, made.is_restructured
        if not self._limbs[0] <= made.limbs <= self._limbs[1]:
            return Robot(defect=f"it has {plural(made.limbs, 'limb')}, which --limbs does not allow")
        return _robot(made.xml, self._assets.setdefault(_digest(made.assets), made.assets))

    def _child_of(self, parent: Robot, trial: Trial) -> Bred:
        order = Breeding((self._settings.seed, trial.memory["seed"]), self._limbs, self._most_mass, self._own)
        began = time.time()
        try:
            made = bred(replace(parent, name="candidate"), order)
        except InvalidRobot as error:
            self._faults.append(time.time() - began)
            if len(self._faults) >= _MOST_FAULTS or sum(each >= HANG_S for each in self._faults) >= _MOST_HANGS:
                cause = str(error).removeprefix("candidate: ")
                kept = "The trials so far are kept, and the same command goes on from them."
                raise SweeprunError(f"the last {len(self._faults)} mutations all failed: {cause} {kept}") from None
            raise
        self._faults.clear()
        return made

    def keep(self, trial: Trial, robot: Robot, folder: Path) -> None:
        if not trial.is_a_start:
            trial.memory["file"] = _write(robot, trial.name or "", folder)

    def keep_in(self, folder: Path) -> dict[str, Any] | None:
        if self._own and self._own.sys_path:
            return None
        keywords = {name: value for name, value in self._given.items() if name in self.keywords}
        keywords["robots"] = {
            _write(_robot(each.xml, each.assets), f"ancestor-{nth}", folder): each.notices
            for nth, each in enumerate(self._ancestors, 1)
        }
        if own := self._own:
            write_files(folder, {(path := f"other/{os.path.basename(own.path)}"): own.data})
            keywords["mutate"] = f"{path}:{own.function}"
        return keywords

    @staticmethod
    def reopened(keywords: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        own = {"mutate": str(folder / keywords["mutate"])} if "mutate" in keywords else {}
        robots = [replace(_read(folder / path), notices=tuple(told)) for path, told in keywords["robots"].items()]
        return {"robots": robots, **own}

    def after_its_parent(self, trial: Trial, steps: int, episode: float) -> dict[str, Any]:
        own = super().after_its_parent(trial, steps, episode)
        recovery = _RECOVERY if trial.memory["is_restructured"] else 1
        return own | {"steps": recovery * (self._child_steps or own["steps"])}

    def findings(self, record: SearchRecord, winner: Trial) -> dict[str, Any]:
        changes = [f"  {trial.name}: {trial.change}" for trial in record.descent(winner) if trial.change]
        lines = [f"It comes of {plural(len(changes), 'change')}{', the last 10 being' * (len(changes) > 10)}:"]
        return {"lines": lines + changes[-10:] if changes else []}
