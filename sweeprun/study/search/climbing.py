"""A sampler for many ranges at once: an evolution strategy whose short trials hand one policy on as the body changes.

Bodies are drawn in opposite pairs about a centre. A policy suits the body that it was trained on, but that handicap
is the same on both sides, so it cancels.
"""

import math
import random
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from sweeprun.store.trials import Trial
from sweeprun.study.search.space import Range

_ROUND = 11  # trials: the centre itself, and then pairs
_SPREAD = 0.15  # of each range
_RATE = 0.8


def _clipped(share: float) -> float:
    return min(1.0, max(0.0, share))


def _score(trial: Trial) -> float:
    return trial.values[0] if trial.values else -math.inf


class Climber:
    def __init__(self, space: Mapping[str, Range], seed: int, earlier: Sequence[Trial]) -> None:
        self._space, self._seed, self._asked = space, seed, len(earlier)
        self._running = sum(trial.state == "running" for trial in earlier)
        ended = sorted((trial for trial in earlier if trial.finished_as), key=lambda trial: trial.finished_as or 0)
        self._scores = deque(map(_score, ended), _ROUND)
        self._parents = deque((trial for trial in ended if trial.values), _ROUND)
        self._centre: list[float] = earlier[-1].memory.get("centre", []) if earlier else []

    def _place(self, trial: Trial) -> list[float]:
        """The starting body may lie outside a range."""
        return [each.share(min(each.high, max(each.low, trial.parameters[k]))) for k, each in self._space.items()]

    def _offsets(self, number: int) -> list[float]:
        turn, place = divmod(number, _ROUND)
        drawn, side = random.Random(f"{self._seed} {turn} {(place + 1) // 2}"), (-1) ** place * bool(place)
        return [side * drawn.choice((-_SPREAD, _SPREAD)) for _ in self._space]

    def _trial(self, parameters: dict[str, Any]) -> Trial:
        self._asked, self._running = self._asked + 1, self._running + 1
        parent = max(self._parents, key=_score).name if self._parents else None
        return Trial(self._asked - 1, parameters, parent=parent, memory={"centre": self._centre})

    def ask(self, wanted: dict[str, Any] | None = None) -> Trial | None:
        if wanted:
            return self._trial(dict(wanted))
        if not self._parents:
            return None if self._running else self.ask_at_random()
        self._centre = self._centre or self._place(self._parents[0])
        shares = (_clipped(at + by) for at, by in zip(self._centre, self._offsets(self._asked), strict=True))
        return self._trial({name: each.at(at) for (name, each), at in zip(self._space.items(), shares, strict=True)})

    def ask_at_random(self) -> Trial:
        drawn = random.Random(f"{self._seed} {self._asked}")
        return self._trial({name: each.at(drawn.random()) for name, each in self._space.items()})

    def tell(self, trial: Trial) -> None:
        """Only its rank counts, or one fall would outweigh all else. A rejected body ranks last."""
        self._scores.append(score := _score(trial))
        if trial.state == "scored":
            self._parents.append(trial)
        if self._centre and trial.number % _ROUND:
            lead = sum((score > other) - (score < other) for other in self._scores) / _ROUND / 2
            rate = _RATE * _ROUND / max(_ROUND, self._running)  # all those under way pull from the same place
            pulls = zip(self._centre, self._offsets(trial.number), strict=True)
            self._centre = [_clipped(at + rate * lead * by) for at, by in pulls]
        elif self._centre and not trial.values:  # the centre has left what --where allows
            ends = zip(self._centre, self._place(max(self._parents, key=_score)), strict=True)
            self._centre = [(at + sound) / 2 for at, sound in ends]
        self._running -= 1
