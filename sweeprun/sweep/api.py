"""`launch`, `Sweep` and `read_results`: sweeprun for Python programs."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from types import TracebackType
from typing import Any, Self

from sweeprun.errors import UsageError
from sweeprun.machine.scratch import scratch_folder
from sweeprun.results import Result, Results
from sweeprun.results.view import FolderView
from sweeprun.robot.discover import expand
from sweeprun.robot.source import Robot, as_robot
from sweeprun.settings import OPTION_NAMES, SETTING_NAMES, check_names, merge_keywords, split_keywords
from sweeprun.store.layout import OutputFolder
from sweeprun.sweep import lifetime
from sweeprun.sweep.commands.comparing import prepare_comparison
from sweeprun.sweep.commands.continuing import Continuation, Wish
from sweeprun.sweep.jobfile import read_job
from sweeprun.sweep.launcher import Launcher
from sweeprun.sweep.selection.race import Comparison


def _with_overrides(robot: Robot, tags: Mapping[str, Any] | None, settings: Mapping[str, Any], *, win: bool) -> Robot:
    """`win` says whether the overrides or the robot's own settings have the last word."""
    if not tags and not settings:
        return robot
    own, given = (check_names(each, SETTING_NAMES) for each in (robot.settings, settings))
    layers = [(own, robot.tags), (given, tags or {})]
    (under, under_tags), (over, over_tags) = layers if win else reversed(layers)
    return replace(robot, settings=merge_keywords(under, over), tags={**under_tags, **over_tags})


def _is_several(robots: Any) -> bool:
    return isinstance(robots, Iterable) and not isinstance(robots, str | bytes)


def as_robots(robots: Any) -> list[Robot]:
    """One folder or glob stands for its files. In a list, each item is one robot, so results line up."""
    if _is_several(robots):
        return [as_robot(item) for item in robots]
    robot = as_robot(robots)
    return [robot] if robot is robots or robot.path is None else list(map(Robot.from_path, expand(robot.path)))


class Sweep:
    """Keeps its processes warm from one robot or generation to the next. The keywords mirror the flags.

    Leaving the `with` block waits for all runs. Leaving it on an exception stops them at a checkpoint.
    Without `with`, the end of the script does the same.
    """

    def __init__(self, **keywords: Any) -> None:
        settings, options = split_keywords(keywords)
        self._arguments = settings, replace(options, out=str(OutputFolder(options.out).path))
        self._open()

    def _open(self) -> None:
        self._own, self._pid = Launcher(*self._arguments), os.getpid()
        lifetime.close_after(self, self._own)

    @property
    def _launcher(self) -> Launcher:
        """A forked copy of this sweep has none of its threads, so it becomes a launch of its own."""
        if self._pid != os.getpid():
            self._open()
        return self._own

    def submit(
        self, robot: Any, *, name: str | None = None, tags: Mapping[str, Any] | None = None, **settings: Any
    ) -> Future[Result]:
        """Queue one run. A bad body gives a record with a null score; a bad setting raises UsageError."""
        if self._launcher.selector.compares_robots or self._launcher.options.shard or self._launcher.options.deadline:
            raise UsageError(
                "halving, races, shards and deadlines need all the robots at once. Use sweep.launch(robots)."
            )
        one = _with_overrides(as_robot(robot), tags, settings, win=True)
        plan = self._launcher.plan([replace(one, name=name) if name else one], one_seed=True)
        return self._launcher.submit(plan.items)[0]

    def launch(self, robots: Any, *, tags: Mapping[str, Any] | None = None, **settings: Any) -> Results:
        """Train a whole generation and wait for it."""
        given = as_robots(robots)
        bodies = [_with_overrides(robot, tags, settings, win=False) for robot in given]
        return self._launcher.unless_halted(self._launcher.run(bodies, given))

    def close(self, *, cancel: bool = False) -> None:
        if cancel:
            self._launcher.halt("the sweep was cancelled.")
        lifetime.close(self._launcher)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close(cancel=kind is not None)


def launch(
    robots: Any = (),
    *,
    job: str | os.PathLike[str] | None = None,
    tags: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Results:
    """Train every robot, and return their records in input order. The keywords mirror the flags."""
    if job is not None:
        paths = [as_robot(each).path for each in (robots if _is_several(robots) else [robots])]
        if None in paths:
            raise UsageError("a job file goes with robots that are files. Give its settings as keywords instead.")
        flags = check_names(keywords, SETTING_NAMES + OPTION_NAMES)
        robots, keywords = read_job(os.fspath(job), flags, list(filter(None, paths)))
    with Sweep(**keywords) as sweep:
        return sweep.launch(robots, tags=tags)


def compare(first: Any, second: Any, **keywords: Any) -> Results:
    """Train two robots on fresh seeds. Each is a robot, or a name in the output folder. See the `verdict`."""
    robots, settings, options = prepare_comparison([first, second], keywords)
    with Launcher(settings, options, selector=Comparison(options.criterion)) as launcher:
        return launcher.unless_halted(launcher.run(robots))


def carry_on(
    out: str | os.PathLike[str] = "runs",
    *,
    top: Any = None,
    steps: Any = None,
    seeds: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    add: Any = (),
    **machine: Any,
) -> Results:
    """`sweeprun continue`, for launches and races. It returns all the folder's records."""
    view, wish = FolderView(OutputFolder(out).open_existing()), Wish.read(top, steps, seeds, env_kwargs)
    machine = check_names(machine, ("deadline", "jobs", "cpus", "lease", "cluster"))
    with scratch_folder() as scratch:
        for errand in Continuation(view, scratch, machine).errands(as_robots(add), wish):
            with Launcher(errand.ceilings, errand.options, selector=errand.selector) as launcher:
                launcher.unless_halted(launcher.run(errand.robots))
    return read_results(out)


def read_results(out: str | os.PathLike[str] = "runs", *, all: bool = False) -> Results:
    """The records in an output folder. With `all`, also those that a newer run has replaced."""
    return FolderView(OutputFolder(out).open_existing()).read(everything=all)
