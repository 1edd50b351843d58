"""Spare cores train what a rule is likely to ask for next. That changes no result."""

from collections.abc import Iterable
from concurrent.futures import Future

from sweeprun.results import Result
from sweeprun.study.launcher import Launcher
from sweeprun.study.planning.runs import Run
from sweeprun.study.rules.rule import Guess

# A guess that is under way goes on for as long as it is among this many times as many as there are spare cores.
_PATIENCE = 3


class Lookahead:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher, self._under_way = launcher, set[str]()
        self.begun: dict[str, Future[Result]] = {}  # by the run's id
        self.needless: set[str] = set()  # it has finished, or has been asked for in earnest

    def train(self, likely: Iterable[Guess], spare: int) -> list[Future[Result]]:
        """The likeliest come first. One that no longer holds, or whose core is needed, stops at a checkpoint."""
        wanted: dict[str, Guess] = {}
        for run, seed, until in likely if spare > 0 else ():
            known = self.begun.get(run_id := run.id_at(seed, until))
            if not (run.problem or run_id in self.needless or (known and known.done() and not known.cancelled())):
                wanted.setdefault(run_id, (run, seed, until))
            if len(wanted) >= _PATIENCE * spare:
                break
        chosen: set[str] = set()
        for run_id in sorted(wanted, key=lambda run_id: run_id not in self._under_way):
            if len(chosen) < spare and (run_id in self._under_way or self._start(*wanted[run_id])):
                chosen.add(run_id)
        for run_id in self._under_way - chosen:
            self.begun[run_id].cancel()
        self._under_way = chosen
        return [self.begun[run_id] for run_id in chosen]

    def _start(self, run: Run, seed: int, until: int | None) -> bool:
        guess = run.with_seed(seed)
        guess.pause_at(until)
        if guess.for_now().finished:
            self.needless.add(guess.id)
        else:
            self.begun[guess.id] = self._launcher.submit([guess], off_record=True)[0]
        return guess.id not in self.needless
