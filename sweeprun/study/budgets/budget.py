"""A budget says how large a study's runs are, whether another body may begin, and how many seeds its final gets."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweeprun.results import Result
from sweeprun.store.terms import Size
from sweeprun.study.budgets import wall_clock
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.study.rules.rule import Rule


@dataclass
class Stage:
    """One pass over all that is proposed."""

    rule: Rule
    size: Size | None = None  # in place of each robot's own
    ends_at: float | None = None
    order: Callable[[PlannedRun], Any] | None = None  # in which its runs start
    # Once it has ended:
    runs: list[tuple[PlannedRun, Result]] = field(default_factory=list)
    ran_out_of_time: bool = False

    def alarm(self, ring: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
        return wall_clock.alarm(self.ends_at, ring) if self.ends_at else contextlib.nullcontext()


class Budget:
    """This one allows all that was asked for, and no more."""

    standing: Stage  # whose results count
    most_final_seeds = 0  # to which a final may grow while there is time

    def stages(self, rule: Rule) -> Iterator[Stage]:
        """Each has ended before the next is asked for."""
        self.standing = Stage(rule)
        yield self.standing

    def allows(self, bodies: int) -> bool:
        """Whether one more may begin after so many."""
        return True

    def has_time_for(self, seconds: float) -> bool:
        return True

    def heard(self, records: Sequence[Result], seconds: float) -> None:
        """Of an entrant that has trained to its end, so long after it was proposed."""
