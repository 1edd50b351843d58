"""A rule sees scores, and says who goes on. Its choices never depend on timing, so after a kill it makes them again."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sweeprun.results import Result
from sweeprun.results.criterion import Criterion
from sweeprun.results.ranking import rows_of
from sweeprun.results.seed_scores import SeedScores
from sweeprun.settings import Settings
from sweeprun.study.lookahead import Guess
from sweeprun.study.planning.runs import PlannedRun
from sweeprun.study.roster import Roster
from sweeprun.study.rules.rounds import Round, runs_in_all


@dataclass(eq=False)
class Entrant:
    """One body under one set of settings, with all its seeds, names and tasks."""

    proposed: list[PlannedRun]
    added: dict[int, list[PlannedRun]] = field(default_factory=dict)  # by the seed's place
    futures: list[Future[Result]] = field(default_factory=list)  # of its latest round
    earlier: SeedScores | None = None  # in the round before

    @property
    def name(self) -> str:
        return self.proposed[0].entry.name

    @property
    def runs(self) -> list[PlannedRun]:
        return [*self.proposed, *(item for own in self.added.values() for item in own)]

    @property
    def records(self) -> list[Result]:
        return [future.result() for future in self.futures]

    def at(self, place: int) -> list[PlannedRun]:
        return self.added.get(place) or [item for item in self.proposed if item.place == place]


@dataclass(eq=False)
class Cohort:
    """Entrants that go through the same rounds, and are judged together after each."""

    entrants: list[Entrant]
    rounds: Sequence[Round]
    criterion: Criterion = field(default_factory=Criterion)
    combined: Mapping[str, Any] | None = None  # how several tasks make one score
    byes: list[Entrant] = field(default_factory=list)  # who join for the final
    is_a_comparison: bool = False
    ended: int = 0  # rounds

    @property
    def round(self) -> Round:
        return self.rounds[self.ended]

    def scores(self, entrants: Iterable[Entrant], criterion: Criterion | None = None) -> list[SeedScores]:
        """In their latest round, whatever has been decided about them before."""
        level = [[record.but(race=None) for record in each.records] for each in entrants]
        return [row.seeds for row in rows_of(level, self.combined, criterion or self.criterion, alike=True)]


class Cut(NamedTuple):
    kept: list[Entrant]
    why: str = ""  # the others stop where they are
    left_after: int | None = None  # the round, if a final is to rank above them
    news: str = ""


class Rule:
    """This one trains every run in full."""

    name = ""
    compares_robots = False  # so it needs them all at once, and may ask for runs that were not proposed
    adds_seeds = False  # so only each robot's first is proposed

    def validate(self, every: Sequence[Settings]) -> None:
        """Raises UsageError for settings under which it could do nothing."""

    def describe(self, settings: Settings) -> dict[str, str]:
        """Its lines in the plan."""
        return {}

    def rounds(self, entrants: int, settings: Settings) -> list[Round]:
        return [Round()]

    def cohorts(self, items: list[PlannedRun], roster: Roster) -> Iterable[Cohort]:
        """Of the runs that have just been proposed."""
        return [Cohort([Entrant(items)], [Round()])]

    def cut(self, cohort: Cohort, roster: Roster) -> Cut:
        """After each round but the last."""
        return Cut(cohort.entrants)

    def finalists(self, roster: Roster) -> Iterable[Cohort]:
        """Once all that was proposed has ended."""
        return ()

    def likely(self, cohorts: Collection[Cohort]) -> Iterable[Guess]:
        """What it may ask for next, the likeliest first, while these are under way."""
        return ()

    def cost(self, robots: int, settings: Settings) -> float:
        """How many times its steps a proposed run is expected to take, with the runs that follow from it."""
        return runs_in_all(self.rounds(robots, settings), robots, settings.steps) / robots
