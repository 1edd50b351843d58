"""`launch`, `Sweep` and `read_results`: sweeprun for Python programs."""

import atexit
import multiprocessing.util
import os
import sys
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Self

from sweeprun.errors import UsageError
from sweeprun.results import Result, Results, SweepStopped
from sweeprun.results.view import FolderView
from sweeprun.robot.discover import expand
from sweeprun.robot.reading import READING_NAMES
from sweeprun.robot.source import Robot, as_robot
from sweeprun.settings import OPTION_NAMES, SETTING_NAMES, check_names, split_keywords
from sweeprun.settings.keywords import merge_keywords, with_the_parents_task
from sweeprun.store.layout import OutputFolder
from sweeprun.study.commands.comparing import comparison
from sweeprun.study.commands.continuing import Continuation, Wish
from sweeprun.study.errands import errand_for
from sweeprun.study.jobfile import read_job
from sweeprun.study.launcher import Launcher
from sweeprun.study.rules.rule import Rule


def _is_several(robots: Any) -> bool:
    return isinstance(robots, Iterable) and not isinstance(robots, str | bytes)


def as_robots(robots: Any) -> list[Robot]:
    """One folder or glob stands for its files. In a list, each item is one robot, so results line up."""
    if _is_several(robots):
        return [as_robot(item) for item in robots]
    robot = as_robot(robots)
    return [robot] if robot is robots or robot.path is None else list(map(Robot.from_path, expand(robot.path)))


def _close_at_exit(launcher: Launcher) -> None:
    if getattr(sys, "last_value", None) is not None:
        launcher.halt("the script ended on an exception.")
    launcher.close()


def _close(launcher: Launcher, at_exit: multiprocessing.util.Finalize) -> None:
    launcher.close()
    at_exit.cancel()
    atexit.unregister(at_exit)


class Sweep:
    """Keeps its processes warm from one robot or generation to the next. The keywords mirror the flags.

    Leaving the `with` block waits for all runs. Leaving it on an exception stops them at a checkpoint.
    Without `with`, the end of the script does the same.
    """

    def __init__(self, **keywords: Any) -> None:
        settings, options = split_keywords(keywords)
        self._settings, self._options = settings, replace(options, out=str(OutputFolder(options.out).path))
        self._names_a_task = bool(keywords.keys() & {"env", "command"})
        self._open()

    def _open(self) -> None:
        self._own, self._pid = Launcher(self._options), os.getpid()
        # One that is never closed still finishes its runs, and then lets its processes go. These do nothing in a fork.
        self._at_exit = multiprocessing.util.Finalize(None, _close_at_exit, [self._own], exitpriority=0)
        atexit.register(self._at_exit)  # before the exit handlers of whatever it uses. A pool's workers skip these
        # The collector may run on any thread, the scheduler's included.
        closing = threading.Thread(target=_close, args=(self._own, self._at_exit), daemon=True)
        self._when_collected = multiprocessing.util.Finalize(self, closing.start)

    @property
    def _launcher(self) -> Launcher:
        """A forked copy of this sweep has none of its threads, so it becomes a launch of its own."""
        if self._pid != os.getpid():
            self._open()
        return self._own

    def _with_a_task(self, own: Mapping[str, Any]) -> Mapping[str, Any]:
        """Where neither the sweep nor these settings name one, a parent's. The sweep's kwargs then go with that."""
        if self._names_a_task or (found := with_the_parents_task(own, self._options.out)) is own:
            return own
        return merge_keywords({"env_kwargs": self._settings.env_kwargs}, found)

    def submit(
        self, robot: Any, *, name: str | None = None, tags: Mapping[str, Any] | None = None, **settings: Any
    ) -> Future[Result]:
        """Queue one run. A bad body gives a record with a null score; a bad setting raises UsageError."""
        launcher, options, one = self._launcher, self._options, as_robot(robot)
        if options.race or options.halving or options.shard or options.deadline:
            raise UsageError(
                "halving, races, shards and deadlines need all the robots at once. Use sweep.launch(robots)."
            )
        own = self._with_a_task(merge_keywords(check_names(one.settings), check_names(settings)))
        one = replace(one, name=name or one.name, tags={**one.tags, **(tags or {})}, settings=own)
        with launcher.exclusive():
            errand = errand_for([one], self._settings, options)
            requests = launcher.planner.resolve([one], errand.cells)
            if len(requests) > 1 or len(requests[0].seeds) > 1 or options.tasks:
                raise UsageError(
                    "a future holds one run. Submit each seed (seed=S, seeds=1) and task, or use sweep.launch."
                )
            runs = launcher.plan(requests)
            launcher.manifest.begin(errand.terms)
            launcher.enter(runs, Rule())
        return launcher.submit(runs)[0]

    def launch(self, robots: Any, *, tags: Mapping[str, Any] | None = None, **settings: Any) -> Results:
        """Train a whole generation and wait for it."""
        bodies = [replace(robot, tags={**tags, **robot.tags}) if tags else robot for robot in as_robots(robots)]
        errand = errand_for(bodies, self._settings, self._options, **self._with_a_task(check_names(settings)))
        return self._launcher.unless_halted(errand.run(self._launcher))

    def close(self, *, cancel: bool = False) -> None:
        if cancel:
            self._launcher.halt("the sweep was cancelled.")
        _close(self._launcher, self._at_exit)
        self._when_collected.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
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
    errand = comparison([first, second], keywords)
    with Launcher(errand.options) as launcher:
        return launcher.unless_halted(errand.run(launcher))


def carry_on(
    out: str | os.PathLike[str] = "runs",
    *,
    top: Any = None,
    steps: Any = None,
    seeds: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    add: Any = (),
    trials: Any = None,
    **machine: Any,
) -> Results:
    """`sweeprun continue`. It returns all the folder's records."""
    view, wish = FolderView(OutputFolder(out).open_existing()), Wish.read(top, steps, seeds, env_kwargs, trials)
    machine = check_names(machine, ("deadline", "jobs", "cpus", "lease", "cluster", *READING_NAMES))
    for errand in Continuation(view, machine).errands(as_robots(add), wish):
        with Launcher(errand.options, errand.observer) as launcher:
            errand.run(launcher)
            if launcher.halted:
                raise SweepStopped(launcher.halted, read_results(out))
    return read_results(out)


def read_results(out: str | os.PathLike[str] = "runs", *, all: bool = False) -> Results:
    """The records in an output folder. With `all`, also those that a newer run has replaced."""
    return FolderView(OutputFolder(out).open_existing()).read(everything=all)
