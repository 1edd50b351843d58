"""What the output folder knows of a run, for its export's README."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sweeprun.design.order import read_motors
from sweeprun.design.workshop import built, require_compiling
from sweeprun.errors import SweeprunError, UsageError
from sweeprun.results import Result, Results
from sweeprun.results.fitness import UNITS
from sweeprun.results.ranking import rank
from sweeprun.results.record import snapshot_of
from sweeprun.results.stress import StressTest, stored_stress
from sweeprun.robot.reading import Reading
from sweeprun.robot.snapshot import standalone_files
from sweeprun.robot.source import Robot, label_of
from sweeprun.settings.keywords import trained_in
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import OutputFolder, RunFolder
from sweeprun.store.trials import read_search
from sweeprun.study.commands.evaluating import loads_of
from sweeprun.study.search.evolved import Evolved
from sweeprun.values import listed, named_score, plural

Files = dict[str, bytes]  # of MJCF, the main one first
_FIRST = "the body that its search began with"


class Dossier(NamedTuple):
    record: Result
    score: list[str]  # paragraphs, as is the next
    changes: list[str]
    start: tuple[str, Files] | None  # the robot that it was made from, with what to call it
    motors: dict[str, tuple[float, float]]  # by name: the peak torque and the no-load speed
    loads: dict[str, Any] | None


def _score(record: Result, records: Results, folder: RunFolder) -> Iterator[str]:
    settings, fitness = trained_in(folder), records.criterion.fitness_for(record)
    yield f"Score: {named_score(fitness.text, records.criterion.value(record), fitness.unit)}, on {record.task}."
    options = settings.task.with_defaults(settings.env_kwargs)
    box = "box_mass" if options.get("box_mass") else "box_share"
    shown = ("episode_seconds", "terrain", "payload", "friction", "motor_strength", "latency", "noise", "push", box)
    conditions = ", ".join(f"{name}={json.dumps(options[name])}" for name in shown if options.get(name) is not None)
    if figures := [
        named_score(name, value, UNITS.get(name, "")) for name, value in record.metrics.items() if value is not None
    ]:
        played = plural(settings.eval_episodes, "episode") + f" ({conditions})" * bool(conditions)
        yield f"Its body, and its means over {played}: {', '.join(figures)}."
    for ranking in rank(records, records.criterion):
        for row in ranking.robots:
            if not (row.rank and any(each.run_id == record.run_id for each in row.records)):
                continue
            mean = f"{named_score(ranking.measure, row.mean, ranking.unit)} over {plural(len(row.seeds.seeds), 'seed')}"
            yield f"This body ranks {row.rank} of {len(ranking.robots)}, with {mean}."
            if row is ranking.leader and (tested := stored_stress(ranking)):
                yield f"Under stress: {StressTest(tested).verdict()}"
            else:
                yield "For payloads, ice, weak motors and latency, run: sweeprun eval --stress"
    yield from (f"Warning: {warning}" for warning in record.warnings)


def dossier_of(record: Result, records: Results, against: Robot | None) -> Dossier:
    """It is compared with `against`, or with the body that its search began with, or else with its own file."""
    folder = RunFolder(Path(str(record.dir)))
    settings, out = trained_in(folder), OutputFolder(folder.path.parents[1])
    home = Path(TrainingJob.read(folder).code.cwd)
    changes = [f"Its parameters: {listed([f'{k}={v}' for k, v in record.tags.items()], 99)}."] * bool(record.tags)
    starts, sheets = [(f"{record.robot}, as that file is now", home / record.robot)], [home / (settings.motors or "")]
    start, motors = None, dict[str, tuple[float, float]]()
    if (search := read_search(out)) and (trial := search.named.get(record.name)):
        line, kept = search.descent(trial), search.keywords or {}
        changes += [f"{each.name} is {each.summary}." for each in line if each.change]
        first = [each for each in records if each.name == (line[0].name if line[0].is_a_start else "start")]
        starts = [(_FIRST, path) for path in map(snapshot_of, first) if path]
        if not starts and "robots" in kept:  # its bounds left that one out
            ancestor = Evolved.reopened(kept, out.search_files)["robots"][trial.memory["ancestor"]]
            start = _FIRST, _files(ancestor, Reading())
        if kept.get("template"):  # the file itself, before it had other motors. A template is no robot
            starts.insert(0, (Path(kept["template"]).name, out.search_files / kept["template"]))
        sheets.append(out.search_files / kept.get("motors", ""))
    if against:
        packages = {**settings.reading.package, **against.settings.get("package", {})}
        start = label_of(against), _files(against, replace(settings.reading, package=packages))
    for label, path in starts:
        with contextlib.suppress(SweeprunError):
            reading = Reading() if out.path in path.parents else settings.reading
            start = start or (label, _files(Robot.from_path(path), reading))
    for path in sheets:
        with contextlib.suppress(UsageError):
            motors |= {name: motor[:2] for name, motor in read_motors(str(path)).motors.items()}
    return Dossier(record, [*_score(record, records, folder)], changes, start, motors, loads_of([record])[0])


def _files(given: Robot, reading: Reading) -> Files:
    require_compiling(robot := built(given, reading))
    return standalone_files(robot, "robot.xml")
