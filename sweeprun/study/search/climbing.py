"""A sampler for many ranges at once: an evolution strategy whose short trials hand one policy on as the body changes.

Between two trials that policy is only played, on opposite pairs of bodies about its own. It suits none of them as well,
but that handicap is the same on both sides, so it cancels.
"""

import math
import operator
import random
import statistics
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sweeprun.store.trials import Trial
from sweeprun.study.search.bodies import Survey
from sweeprun.study.search.space import Range

_PAIRS = 8
_SPREAD, _STRIDE = 0.08, 0.3  # of each range
_MOMENTUM = 0.5


def _score(values: Sequence[float] | None) -> float:
    return values[0] if values else -math.inf


class Climber:
    """A trial's memory has the `step` that led to it, and the score that it must reach to be gone on from."""

    def __init__(self, space: Mapping[str, Range], seed: int, trials: Sequence[Trial]) -> None:
        """`trials` grows by each that it is asked for."""
        self._space, self._seed, self._trials = space, seed, trials
        self._base: Trial | None = None
        self._had_a_setback = False
        self._is_surveying, self._next = False, dict[str, Any]()
        for trial in trials:
            if trial.state != "running":
                self.tell(trial)

    def _random(self) -> random.Random:
        return random.Random(f"{self._seed} {len(self._trials)}")

    def _moved(self, base: Trial, by: Sequence[float]) -> dict[str, Any]:
        """The starting body may lie outside a range."""
        return {
            name: each.at(each.share(min(each.high, max(each.low, base.parameters[name]))) + offset)
            for (name, each), offset in zip(self._space.items(), by, strict=True)
        }

    def _trial(self, parameters: dict[str, Any], **memory: Any) -> Trial:
        return Trial(len(self._trials), parameters, parent=self._base.name if self._base else None, memory=memory)

    def ask(self, wanted: dict[str, Any] | None = None) -> Trial | Survey | None:
        if wanted:
            return self._trial(dict(wanted))
        if self._is_surveying or (self._trials and self._trials[-1].state == "running"):
            return None
        if not (base := self._base):
            return self.ask_at_random()
        if memory := self._next:
            self._next = {}
            return self._trial(self._moved(base, memory["step"]), **memory)
        drawn, self._is_surveying = self._random(), True
        signs = [[drawn.choice((-1, 1)) for _ in self._space] for _ in range(_PAIRS)]
        points = [self._moved(base, [side * _SPREAD * sign for sign in own]) for own in signs for side in (1, -1)]
        return Survey([*map(self._trial, points)], partial(self._plan_a_step, base, signs))

    def _plan_a_step(self, base: Trial, signs: list[list[int]], values: Sequence[Sequence[float] | None]) -> None:
        """Only ranks count, or one fall would outweigh all else. A body with no score ranks last."""
        scores = [*map(_score, values)]
        ranks = [sum(score > other for other in scores) / len(scores) for score in scores]
        # Where nothing tells a pair apart it goes either way, which is better than to stay.
        leads = [ahead - behind or 1 / len(scores) for ahead, behind in zip(ranks[::2], ranks[1::2], strict=True)]
        slope = [statistics.fmean(map(operator.mul, leads, column)) for column in zip(*signs, strict=True)]
        before = (not self._had_a_setback and base.memory.get("step")) or [0] * len(slope)
        step = [_MOMENTUM * was + _STRIDE * rise for was, rise in zip(before, slope, strict=True)]
        least = statistics.median_low(scores)
        self._is_surveying, self._next = False, {"step": step, "least": least if math.isfinite(least) else None}

    def ask_at_random(self) -> Trial:
        drawn = self._random()
        return self._trial({name: each.at(drawn.random()) for name, each in self._space.items()})

    def tell(self, trial: Trial) -> None:
        """One that has trained, and yet does worse than the bodies that were only played, has gone over a cliff."""
        least = trial.memory.get("least")
        self._had_a_setback = trial.state != "scored" or (least is not None and _score(trial.values) < least)
        self._base = self._base if self._had_a_setback else trial
