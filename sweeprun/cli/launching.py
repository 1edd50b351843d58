"""What `sweeprun launch` does with the terminal, with signals and with its exit status."""

import contextlib
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import Any

from sweeprun.cli.detach import fork_to_background
from sweeprun.cli.plan_view import print_dry_run
from sweeprun.cli.progress import ProgressView
from sweeprun.cli.search_view import SearchView
from sweeprun.cli.tables import print_rankings
from sweeprun.cli.terminal import stderr, stdout
from sweeprun.results import Result, Results, SweepStopped
from sweeprun.results.ranking import rank
from sweeprun.results.record import SCORED
from sweeprun.results.verdict import verdict_of
from sweeprun.results.view import FolderView
from sweeprun.robot.source import Robot
from sweeprun.settings import Options, Settings
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_ids import recipe_of
from sweeprun.study.commands.continuing import Continuation
from sweeprun.study.commands.leaders import Wish
from sweeprun.study.commands.preview import dry_run
from sweeprun.study.errands import Errand
from sweeprun.study.execution.scheduler import STOPPED_ON_REQUEST
from sweeprun.study.launcher import Launcher
from sweeprun.study.observer import Observer
from sweeprun.study.search.running import Search

_GIVE_UP_AFTER = 5


def preview(robots: Sequence[Robot], settings: Settings, options: Options, *, as_json: bool) -> int:
    dry = dry_run(robots, settings, options)
    if as_json:
        records = (dry.plan.stopped.get(run) or run.record() for run in dry.plan.runs)
        stdout.json_array([record.to_dict() for record in records])
    else:
        print_dry_run(dry)
    return 0


class Supervision:
    """A launcher's signals, its going into the background, and its exit status."""

    def __init__(self, options: Options, *, detach: bool) -> None:
        self._options, self._let_go = options, fork_to_background() if detach else None
        self.command = ["sweeprun", *sys.argv[1:]]
        self._received: list[int] = []
        self._is_planned = False

    def watch(self, launcher: Launcher, view: Observer) -> None:
        self._launcher, self._view = launcher, view
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._on_signal)

    def once_planned(self, launch_id: str) -> None:
        self._is_planned = True
        if self._let_go:
            out = shlex.quote(self._options.out)
            stderr.line(
                f"Running in the background. `sweeprun status {out}` shows it and `sweeprun stop {out}` ends it."
            )
            self._let_go(self._launcher.out.launch_log(launch_id))
            self._let_go = None

    def _on_signal(self, number: int, _: Any) -> None:
        # A closing terminal and an impatient supervisor both repeat themselves. Only Ctrl-C insists.
        insisting = bool(self._received) and number == signal.SIGINT
        self._received.append(number)
        if not self._is_planned:
            raise SystemExit(128 + number)
        if len(self._received) == 1:
            hurry = " Ctrl-C again kills them at once." * (number == signal.SIGINT)
            self._view.notice(f"Stopping: the runs are saving checkpoints.{hurry}")
        self._launcher.halt(f"{signal.Signals(number).name} stopped the sweep.", force=insisting)

    def exit_status(self, halted: str | None) -> int:
        """When not every run has a score."""
        if halted:
            stderr.line(f"Stopped: {halted}", "yellow")
            stderr.line(f"To finish the rest: {shlex.join(self.command)}")
            stderr.line(f"Or, without its options and files: sweeprun continue {shlex.quote(self._options.out)}")
        if self._received:
            return 128 + self._received[0]
        return 128 + signal.SIGTERM if halted == STOPPED_ON_REQUEST else 1

    def run(self, errand: Errand) -> tuple[Results, str | None]:
        """With why it was halted, if it was."""
        view = ProgressView(errand.options, self.once_planned)
        launcher = Launcher(errand.options, view, command=self.command, give_up_after=_GIVE_UP_AFTER)
        self.watch(launcher, view)
        with contextlib.closing(view), launcher:
            return errand.run(launcher), launcher.halted

    def search(self, errand: Search, *, as_json: bool) -> int:
        view = SearchView(errand.request, self.once_planned)
        try:
            with Launcher(errand.options, view, command=self.command) as launcher:
                self.watch(launcher, view)
                found = errand.run(launcher)
        except SweepStopped as stop:
            return self.exit_status(str(stop))
        if as_json:
            stdout.json_array([record.to_dict() for record in found.trials])
        for line in ("", *found.lines, f"Wrote {found.path}."):
            (stderr if as_json else stdout).line(line)
        return 0


def _show(results: Results, *, as_json: bool) -> None:
    if as_json:
        stdout.json_array([record.to_dict() for record in results])
        for ranking in rank(results, results.criterion) if any(record.race for record in results) else ():
            stderr.line(verdict_of(ranking).text)
    else:
        stderr.line()
        print_rankings(results, results.criterion)


def _with_earlier_seeds(results: Results, folder: str) -> Results:
    """So that it prints the numbers that `results` will."""
    out, own = OutputFolder(folder), {(record.name, record.run_id) for record in results}
    rows = {(record.name, recipe_of(record.run_id), record.planned_steps) for record in results}
    if len(out.manifests()) < 2:
        return results
    every = FolderView(out, warns=False).read()
    earlier = [
        r for r in every if (r.name, recipe_of(r.run_id), r.planned_steps) in rows and (r.name, r.run_id) not in own
    ]
    return Results([*results, *earlier], results.criterion)


def launch(errand: Errand, *, detach: bool, as_json: bool) -> int:
    supervision, options = Supervision(errand.options, detach=detach), errand.options
    results, halted = supervision.run(errand)
    _show(results if as_json else _with_earlier_seeds(results, options.out), as_json=as_json)
    return 0 if all(record.status in SCORED for record in results) else supervision.exit_status(halted)


def carry_on(
    view: FolderView, machine: dict[str, Any], added: list[Robot], wish: Wish, *, detach: bool, as_json: bool
) -> int:
    supervision, halted = Supervision(Options(out=str(view.out.path)), detach=detach), None
    trained, has_searched = list[Result](), False
    for errand in Continuation(view, machine).errands(added, wish):
        if isinstance(errand, Search):
            if status := supervision.search(errand, as_json=as_json):
                return status
            has_searched = True
            continue
        results, halted = supervision.run(errand)
        trained += results
        if halted:
            break
    if not (trained or halted or has_searched):
        stderr.line("All that it was asked to do is done.")
    if trained or not has_searched:
        _show(FolderView(view.out).read(), as_json=as_json and not has_searched)
    return 0 if all(record.status in SCORED for record in trained) else supervision.exit_status(halted)
