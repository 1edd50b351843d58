"""What the commands that train do with the terminal, with signals and with their exit status."""

import contextlib
import os
import shlex
import signal
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from sweeprun.cli.progress import ProgressView, SearchView
from sweeprun.cli.tables import print_rankings
from sweeprun.cli.terminal import stderr, stdout
from sweeprun.errors import UsageError
from sweeprun.results import Results, SweepStopped
from sweeprun.results.ranking import rank
from sweeprun.results.record import SCORED
from sweeprun.results.verdict import verdict_of
from sweeprun.results.view import FolderView
from sweeprun.store.layout import OutputFolder
from sweeprun.store.run_ids import recipe_of
from sweeprun.study.errands import Errand
from sweeprun.study.execution.scheduler import STOPPED_ON_REQUEST
from sweeprun.study.launcher import Launcher
from sweeprun.study.observer import Observer
from sweeprun.study.search.running import Search

_GIVE_UP_AFTER = 5


class Supervision:
    """With `detach` it goes on in a fork. Until that has a plan, its usage errors and its status reach the user."""

    def __init__(self, folder: str, *, detach: bool, as_json: bool) -> None:
        if detach and as_json:
            raise UsageError("--detach prints no results, so it does not go with --json.")
        self._folder, self._as_json, self._command = folder, as_json, ["sweeprun", *sys.argv[1:]]
        self._parent = _fork_and_wait() if detach else None
        self._received: list[int] = []
        self._is_planned = False

    def launch(self, errand: Errand) -> int:
        results = self._run(errand)
        self._show(results if self._as_json else _with_earlier_seeds(results, OutputFolder(self._folder)))
        return self._exit_status(all(record.status in SCORED for record in results))

    def search(self, errand: Search) -> int:
        try:
            with self._launcher_for(errand, SearchView(errand, self._once_planned)) as launcher:
                found = errand.run(launcher)
        except SweepStopped:
            return self._exit_status(all_are_scored=False)
        if self._as_json:
            stdout.json_array(record.to_dict() for record in found.trials)
        for line in ("", *found.lines, f"Wrote {found.path}."):
            (stderr if self._as_json else stdout).line(line)
        return 0

    def carry_on(self, errands: Iterable[Errand | Search]) -> int:
        statuses, has_searched = set[str](), False
        for errand in errands:
            if isinstance(errand, Search):
                if status := self.search(errand):
                    return status
                has_searched, self._as_json = True, False  # its trials were the one array
                continue
            statuses |= {record.status for record in self._run(errand)}
            if self._halted:
                break
        if not (statuses or has_searched):
            stderr.line("All that it was asked to do is done.")
        if statuses or not has_searched:
            self._show(FolderView(OutputFolder(self._folder)).read())
        return self._exit_status(statuses <= set(SCORED))

    def _run(self, errand: Errand) -> Results:
        view = ProgressView(errand.options, self._once_planned)
        with contextlib.closing(view), self._launcher_for(errand, view, _GIVE_UP_AFTER) as launcher:
            return errand.run(launcher)

    @contextlib.contextmanager
    def _launcher_for(self, errand: Errand | Search, view: Observer, give_up: int | None = None) -> Iterator[Launcher]:
        self._launcher, self._view = Launcher(errand.options, view, command=self._command, give_up_after=give_up), view
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, self._on_signal)
        with self._launcher:
            try:
                yield self._launcher
            finally:
                self._halted = self._launcher.halted  # closing it halts it too

    def _once_planned(self, launch_id: str) -> None:
        self._is_planned = True
        if self._parent is None:
            return
        out = shlex.quote(self._folder)
        stderr.line(f"Running in the background. `sweeprun status {out}` shows it and `sweeprun stop {out}` ends it.")
        os.setsid()
        with open(os.devnull) as nothing, self._launcher.out.launch_log(launch_id).open("a") as log:
            for source, target in ((nothing, 0), (log, 1), (log, 2)):
                os.dup2(source.fileno(), target)
        with open(self._parent, "w") as parent:
            parent.write("!")
        self._parent = None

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

    def _show(self, results: Results) -> None:
        if self._as_json:
            stdout.json_array(record.to_dict() for record in results)
            for ranking in rank(results, results.criterion) if any(record.race for record in results) else ():
                stderr.line(verdict_of(ranking).text)
        else:
            stderr.line()
            print_rankings(results, results.criterion)

    def _exit_status(self, all_are_scored: bool) -> int:
        if all_are_scored:
            return 0
        if self._halted:
            stderr.line(f"Stopped: {self._halted}", "yellow")
            stderr.line(f"To finish the rest: {shlex.join(self._command)}")
            stderr.line(f"Or, without its options and files: sweeprun continue {shlex.quote(self._folder)}")
        if self._received:
            return 128 + self._received[0]
        return 128 + signal.SIGTERM if self._halted == STOPPED_ON_REQUEST else 1


def _fork_and_wait() -> int:
    """Returns only in the fork, a pipe. The parent exits once that is written to, or else as the fork does."""
    reader, writer = os.pipe()
    if pid := os.fork():
        os.close(writer)
        os._exit(0 if os.read(reader, 1) else os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os.close(reader)
    return writer


def _with_earlier_seeds(results: Results, out: OutputFolder) -> Results:
    """So that it prints the numbers that `results` will."""
    own = {(record.name, record.run_id) for record in results}
    rows = {(record.name, recipe_of(record.run_id), record.planned_steps) for record in results}
    every = FolderView(out, warns=False).read() if len(out.manifests()) > 1 else ()
    alike = (record for record in every if (record.name, recipe_of(record.run_id), record.planned_steps) in rows)
    return Results([*results, *(each for each in alike if (each.name, each.run_id) not in own)], results.criterion)
