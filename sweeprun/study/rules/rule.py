"""A rule sees scores, and says who goes on. Its choices never depend on timing, so after a kill it makes them again."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sweeprun.results import Result
from sweeprun.results.criterion import Criterion
from sweeprun.results.ranking import rows_of
from sweeprun.results.seed_scores import SeedScores
from sweeprun.settings import Settings
from sweeprun.study.planning.runs import Run
from sweeprun.study.rules.rounds import Round, runs_in_all

Guess = tuple[Run, int, int | None]  # a robot's run, the seed, and the rung if it is to stop at one


@dataclass(eq=False)
class Entrant:
    """One body under one set of settings, with all its seeds, names and tasks."""

    proposed: list[Run]
    added: dict[int, list[Run]] = field(default_factory=dict)  # by the seed's place
    futures: list[Future[Result]] = field(default_factory=list)  # of its latest round
    earlier: SeedScores | None = None  # in the round before
    # If it has started from a parent's policy: its first seed's runs from scratch, which its further seeds are like.
    alone: Callable[[], list[Run]] | None = None

    @property
    def name(self) -> str:
        return self.proposed[0].name

    @property
    def runs(self) -> list[Run]:
        return [*self.proposed, *(run for own in self.added.values() for run in own)]

    @property
    def records(self) -> list[Result]:
        return [future.result() for future in self.futures]

    def at(self, place: int) -> list[Run]:
        return self.added.get(place) or [run for run in self.proposed if run.place == place]

    @property
    def firsts(self) -> list[Run]:
        return self.alone() if self.alone else self.at(0)

    def add(self, place: int) -> list[Run]:
        """Its runs at a place that it has not had yet. They are of its snapshot, whatever has become of its files."""
        if self.at(place):
            return []
        self.added[place] = [run.with_seed(run.seed + place) for run in self.firsts]
        return self.added[place]


class Cut(NamedTuple):
    kept: list[Entrant]  # others may join them
    why: str = ""  # the others stop where they are
    left_after: int | None = None  # the round, if a final is to rank above them
    news: str = ""


@dataclass(eq=False)
class Cohort:
    """Entrants that go through the same rounds, and are judged together after each."""

    entrants: list[Entrant]
    rounds: Sequence[Round]
    criterion: Criterion = field(default_factory=Criterion)
    opening: Cut | None = None  # before its first round
    ended: int = 0  # rounds

    @property
    def round(self) -> Round:
        return self.rounds[self.ended]


def seed_scores(every: Sequence[Sequence[Result]], criterion: Criterion) -> list[SeedScores]:
    """Of each entrant's records, whatever has been decided about them before."""
    level = [[record.but(race=None) for record in records] for records in every]
    return [row.seeds for row in rows_of(level, every[0][0].combined, criterion, alike=True)] if every else []


class Rule:
    """This one trains every run in full."""

    name = ""
    compares_robots = False  # so it needs them all at once, and may ask for runs that were not proposed
    adds_seeds = False  # so only each robot's first is proposed
    final_marks: Mapping[str, Any] = {"fresh": True}  # in the `race` of a final's records

    def validate(self, every: Sequence[Settings]) -> None:
        """Raises UsageError for settings under which it could do nothing."""

    def describe(self, settings: Settings) -> dict[str, str]:
        """Its lines in the plan."""
        return {}

    def rounds(self, entrants: int, settings: Settings) -> list[Round]:
        return [Round()]

    def cohorts(self, runs: list[Run]) -> Iterable[Cohort]:
        """Of the runs that have just been proposed."""
        return [Cohort([Entrant(runs)], [Round()])]

    def cut(self, cohort: Cohort) -> Cut:
        """After each round but the last."""
        return Cut(cohort.entrants)

    def finalists(self) -> Iterable[Cohort]:
        """Once all that was proposed has ended."""
        return ()

    def likely(self, cohorts: Collection[Cohort]) -> Iterable[Guess]:
        """What it may ask for next, the likeliest first, while these are under way."""
        return ()

    def cost(self, robots: int, settings: Settings) -> float:
        """How many times its steps a proposed run is expected to take, with the runs that follow from it."""
        return runs_in_all(self.rounds(robots, settings), robots, settings.steps) / robots
