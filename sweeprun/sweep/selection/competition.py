"""Who competes with whom under a selector, and how each stands. It is as in the ranking."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sweeprun.results import Result
from sweeprun.results.criterion import Criterion
from sweeprun.results.grouping import split
from sweeprun.results.ranking import rows_of
from sweeprun.results.seed_scores import SeedScores
from sweeprun.sweep.planning.plan import PlannedRun
from sweeprun.sweep.selection.roster import Roster

Entrant = list[PlannedRun]  # one body under one set of settings, with all its seeds, names and tasks


class Competition(NamedTuple):
    entrants: list[Entrant]
    combined: Mapping[str, Any] | None
    criterion: Criterion

    @property
    def tie_breakers(self) -> list[str]:
        return [entrant[0].entry.run_id + entrant[0].entry.name for entrant in self.entrants]

    def scores(self, records: Sequence[Sequence[Result]]) -> list[SeedScores]:
        """From each entrant's records, whatever has been decided about them so far."""
        level = [[record.but(race=None) for record in own] for own in records]
        return [row.seeds for row in rows_of(level, self.combined, self.criterion, alike=True)]


def competitions(roster: Roster, criterion: Criterion) -> list[Competition]:
    items = roster.items
    return [
        Competition([[items[place] for place in entrant] for entrant in each.entrants], each.combined, each.criterion)
        for each in split([roster.record_of(item) for item in items], criterion)
    ]
