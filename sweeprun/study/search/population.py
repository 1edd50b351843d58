"""Ageing evolution: each child's parent is chosen among the newest trials with a score, however good the older were."""

import math
import random
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from sweeprun.store.trials import SearchRecord, Trial

_FEWEST_ALIVE, _LARGEST_TOURNAMENT = 24, 16
# Shares of the children: those that go to each kind of body alike, and those that get a change that has helped before.
_BY_KIND, _REPEATED = 0.2, 0.35


def _kind(trial: Trial) -> tuple[int, ...]:
    return trial.memory["ancestor"], trial.parameters["limbs"], trial.parameters["motors"]


def _score(trial: Trial, fitness: int) -> float:
    return trial.values[fitness] if trial.values else math.inf  # nothing is known to have gained on it


class Population:
    def __init__(
        self, record: SearchRecord, starts: int, slots: int, seed: int, on_rejection: Callable[[Trial], None]
    ) -> None:
        self._record, self._starts, self._slots, self._seed = record, starts, slots, seed
        self._on_rejection = on_rejection
        # One that is flagged as an exploit has no score, and so no children.
        scored = (trial for trial in record.counted if trial.state == "scored")
        self._scored = sorted(scored, key=lambda trial: trial.finished_as or 0)
        self._tried = {(trial.parent, trial.memory.get("seed")) for trial in record.trials}

    @property
    def alive(self) -> list[Trial]:
        """More as it goes on: a short evolution has to be greedy, and a long one can afford to look around."""
        return self._scored[-max(_FEWEST_ALIVE, 2 * self._slots, 2 * math.isqrt(len(self._scored))) :]

    def _better_half(self, fitness: int) -> list[Trial]:
        """Most mutations do harm, so the rest are of no use to anybody."""
        best_first = sorted(self.alive, key=lambda trial: -_score(trial, fitness))
        return best_first[: math.ceil(len(best_first) / 2)]

    def _parent(self, rng: random.Random, fitness: int) -> Trial:
        """A new kind of body is behind at first, since its parent's policy was not made for it."""
        if rng.random() < _BY_KIND:
            kind = rng.choice(sorted({*map(_kind, viable := self._better_half(fitness))}))
            return next(trial for trial in viable if _kind(trial) == kind)
        alive = self.alive
        rivals = rng.sample(alive, min(len(alive), _LARGEST_TOURNAMENT, max(_FEWEST_ALIVE, len(alive)) // 2))
        return max(rivals, key=lambda trial: _score(trial, fitness))

    def _seed_for(self, parent: Trial, rng: random.Random, fitness: int) -> int:
        """The same random numbers make the same change again, by our mutations or the user's.

        So a change that has helped is taken further, and gets into other lines of descent.
        """
        in_all = defaultdict[int, float](float)  # so that one which has done harm since is given up
        for trial in (trial for trial in self.alive if trial.parent):
            before = self._record.named[trial.parent or ""]
            in_all[trial.memory["seed"]] += _score(trial, fitness) - _score(before, fitness)
        seeds = (trial.memory["seed"] for trial in self._better_half(fitness) if trial.parent)
        gains = {seed: in_all[seed] for seed in seeds if in_all[seed] > 0 and (parent.name, seed) not in self._tried}
        if gains and rng.random() < _REPEATED:
            return int(rng.choices([*gains], [*gains.values()])[0])
        return len(self._record.trials)

    def ask(self, wanted: dict[str, Any] | None = None) -> Trial | None:
        starts = self._record.trials[: self._starts]
        if wanted:
            return Trial(len(starts), dict(wanted), memory={"ancestor": len(starts)})
        return None if any(each.state == "running" and not each.name for each in starts) else self.ask_at_random()

    def ask_at_random(self) -> Trial:
        """Until one has a score, free cores train children of the starting bodies from scratch.

        So does a starting body that is out of bounds get its turn.
        """
        number = len(self._record.trials)
        start = self._record.trials[number % self._starts]
        if self._scored and not (number < 2 * self._starts and start.state == "rejected"):
            rng = random.Random(f"{self._seed} {number}")
            parent = self._parent(rng, fitness := rng.randrange(len(self._scored[0].values or ())))
            self._tried.add((parent.name, seed := self._seed_for(parent, rng, fitness)))
            return Trial(number, {}, memory={"ancestor": parent.memory["ancestor"], "seed": seed}, parent=parent.name)
        parent_name = start.name if start.state == "running" else None
        return Trial(number, {}, memory={"ancestor": start.number, "seed": number}, parent=parent_name)

    def tell(self, trial: Trial) -> None:
        if trial.state == "scored":
            self._scored.append(trial)
        elif trial.state == "rejected":
            self._on_rejection(trial)
