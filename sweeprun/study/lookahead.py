"""Spare cores train what a rule is likely to ask for next. That changes no result."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future

from sweeprun.results import Result
from sweeprun.study.planning.runs import PlannedRun

Guess = tuple[PlannedRun, int, int | None]  # a robot's run, the seed, and the rung if it is to stop at one
# A guess that is under way goes on for as long as it is among this many times as many as there are spare cores.
_PATIENCE = 3


class Lookahead:
    def __init__(self, train: Callable[[PlannedRun], Future[Result]]) -> None:
        self._train = train
        self._futures: dict[str, Future[Result]] = {}  # by the run's id
        self._under_way: set[str] = set()
        self._needless: set[str] = set()  # it has finished, or has been asked for in earnest

    def __contains__(self, run_id: str) -> bool:
        """Whether this launch has trained it, or some of it."""
        return run_id in self._futures

    def asked_for(self, run_ids: Iterable[str]) -> None:
        self._needless.update(run_ids)

    def train(self, likely: Iterable[Guess], spare: int) -> list[Future[Result]]:
        """The likeliest come first. One that no longer holds, or whose core is needed, stops at a checkpoint."""
        wanted: dict[str, Guess] = {}
        for item, seed, until in likely if spare > 0 else ():
            until = until if item.settings.trainer.is_ours else None
            if item.run and (run_id := item.id_of(seed, until)) not in self._needless:
                known = self._futures.get(run_id)
                if known is None or known.cancelled() or not known.done():
                    wanted.setdefault(run_id, (item, seed, until))
            if len(wanted) >= _PATIENCE * spare:
                break
        chosen: set[str] = set()
        for run_id in sorted(wanted, key=lambda run_id: run_id not in self._under_way):
            if len(chosen) < spare and (run_id in self._under_way or self._start(run_id, *wanted[run_id])):
                chosen.add(run_id)
        for run_id in self._under_way - chosen:
            self._futures[run_id].cancel()
        self._under_way = chosen
        return [self._futures[run_id] for run_id in chosen]

    def _start(self, run_id: str, item: PlannedRun, seed: int, until: int | None) -> bool:
        guess = item.with_seed(seed)
        guess = (guess.stopped_at(until) if until else None) or guess
        if guess.finished:
            self._needless.add(run_id)
        else:
            self._futures[run_id] = self._train(guess)
        return not guess.finished

    def close(self) -> None:
        self.train((), 0)
