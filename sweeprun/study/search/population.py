"""Ageing evolution: each child's parent is chosen among the newest trials with a score, however good the older were."""

import math
import random
from collections.abc import Callable
from typing import Any

from sweeprun.store.trials import SearchRecord, Trial

_FEWEST_ALIVE, _LARGEST_TOURNAMENT = 12, 8
_BY_KIND = 0.25  # the share of the children that go to each kind of body alike


def _kind(trial: Trial) -> tuple[int, ...]:
    return trial.memory["ancestor"], trial.parameters["limbs"], trial.parameters["motors"]


class Population:
    def __init__(
        self, record: SearchRecord, starts: int, slots: int, seed: int, on_rejection: Callable[[Trial], None]
    ) -> None:
        self._record, self._starts, self._slots, self._seed = record, starts, slots, seed
        self._on_rejection = on_rejection
        # One that is flagged as an exploit has no score, and so no children.
        scored = (trial for trial in record.counted if trial.state == "scored")
        self._scored = sorted(scored, key=lambda trial: trial.finished_as or 0)

    @property
    def alive(self) -> list[Trial]:
        """More as it goes on: a short evolution has to be greedy, and a long one can afford to look around."""
        return self._scored[-max(_FEWEST_ALIVE, 2 * self._slots, 2 * math.isqrt(len(self._scored))) :]

    def _parent(self, rng: random.Random) -> Trial:
        """A new kind of body is behind at first, since its parent's policy was not made for it."""
        alive = self.alive
        if rng.random() < _BY_KIND:
            kind = rng.choice(sorted({*map(_kind, alive)}))
            rivals = [trial for trial in alive if _kind(trial) == kind]
        else:
            rivals = rng.sample(alive, min(len(alive), max(_FEWEST_ALIVE, len(alive)) // 2, _LARGEST_TOURNAMENT))
        fitness = rng.randrange(len(rivals[0].values or ()))
        return max(rivals, key=lambda trial: (trial.values or [])[fitness])

    def ask(self, wanted: dict[str, Any] | None = None) -> Trial | None:
        starts = self._record.trials[: self._starts]
        if wanted:
            return Trial(len(starts), dict(wanted), memory={"ancestor": len(starts)})
        return None if any(each.state == "running" and not each.name for each in starts) else self.ask_at_random()

    def ask_at_random(self) -> Trial:
        """Until one has a score, free cores train children of the starting bodies from scratch."""
        number = len(self._record.trials)
        if self._scored:
            parent = self._parent(random.Random(f"{self._seed} {number}"))
            return Trial(number, {}, memory={"ancestor": parent.memory["ancestor"]}, parent=parent.name)
        start = self._record.trials[number % self._starts]
        parent_name = start.name if start.state == "running" else None
        return Trial(number, {}, memory={"ancestor": start.number}, parent=parent_name)

    def tell(self, trial: Trial) -> None:
        if trial.state == "scored":
            self._scored.append(trial)
        elif trial.state == "rejected":
            self._on_rejection(trial)
