"""A race: steps and seeds go where they can change the winner, and the finalists are scored on fresh seeds."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.results.criterion import Criterion
from sweeprun.results.grouping import withdrawn_as
from sweeprun.results.seed_scores import SeedScores
from sweeprun.settings import Settings
from sweeprun.sweep.planning.plan import PlannedRun
from sweeprun.sweep.selection.competition import Competition, Entrant, competitions
from sweeprun.sweep.selection.lookahead import Guess
from sweeprun.sweep.selection.race_rules import STANDARD_RACE, RaceRules, RaceState, Round
from sweeprun.sweep.selection.roster import Roster
from sweeprun.sweep.selection.selector import Selector
from sweeprun.values import listed, plural

_FEWEST_SEEDS = 3


def _until(item: PlannedRun, stage: Round) -> int | None:
    """A script cannot be paused, so it runs whole."""
    return round(stage.share * item.settings.steps) if stage.share < 1 and item.settings.trainer.is_ours else None


class _RunningRace:
    """Trains what the race of one competition asks for, and gives it the scores."""

    def __init__(self, competition: Competition, rules: RaceRules, roster: Roster, finalists: Collection[str]) -> None:
        self._competition, self._roster, self._by = competition, roster, competition.criterion.text
        self._runs = [{0: entrant} for entrant in competition.entrants]  # of each entrant, by the seed's place
        seeds = min(item.settings.seeds for entrant in competition.entrants for item in entrant)
        sure = [each for each, own in enumerate(competition.entrants) if any(i.entry.name in finalists for i in own)]
        self._begin(replace(rules.start(competition.tie_breakers, seeds), sure_finalists=sure))

    def _begin(self, state: RaceState) -> None:
        self._state, self._futures = state, {each: self._enter(self._runs[each], state.round) for each in state.left}

    def _enter(self, runs: dict[int, Entrant], stage: Round) -> list[Future[Result]]:
        for place in stage.seeds:
            if place not in runs:
                runs[place] = [self._roster.add_seeds(item, [item.entry.seed + place])[0] for item in runs[0]]
        items = [item for place in stage.seeds for item in runs[place]]
        if stage.is_final:
            self._roster.mark_fresh(items, self._by)
        return [future for item in items for future in self._roster.train([item], _until(item, stage))]

    @property
    def futures(self) -> list[Future[Result]]:
        return [future for own in self._futures.values() for future in own]

    def _scores(self) -> dict[int, SeedScores]:
        """Of the entrants whose runs of this round have all ended."""
        ready = {each: own for each, own in self._futures.items() if all(future.done() for future in own)}
        records = [[future.result() for future in own] for own in ready.values()]
        return dict(zip(ready, self._competition.scores(records), strict=True))

    def likely_next(self) -> Iterator[Guess]:
        """All that later rounds may need: first for those who would go on if this one ended now, then for the rest."""
        state, scores = self._state, self._scores()
        order = [each for each in state.best_first(scores) if scores[each].may_win]
        order += [each for each in state.left if each not in scores]
        later = list(zip(state.rounds[state.rounds_ended :], state.rounds[state.rounds_ended + 1 :], strict=False))
        # A run that is under way is better continued than begun again.
        waves = [(stage, each) for before, stage in later for each in order[: before.most_kept]]
        waves += [(stage, each) for each in order for _, stage in later]
        for is_begun_again in (False, True):
            for stage, each in waves:
                for item, place in itertools.product(self._runs[each][0], stage.seeds):
                    follows = place == 0 and state.round.share < 1 and (each not in scores or stage != later[0][1])
                    if follows == is_begun_again:
                        yield item, item.entry.seed + place, _until(item, stage)

    def end_round(self) -> bool:
        """Whether another follows."""
        if self._state.round.is_final:
            return False
        # One may have been dropped since its runs ended.
        out = [
            each
            for each in self._state.left
            if all(withdrawn_as(self._roster.record_of(i)) for i in self._runs[each][0])
        ]
        scores = self._scores() | dict.fromkeys(out, SeedScores([], barred=True))
        entered, state = self._state.left, self._state.after(scores)
        kept = set(state.left)
        behind = [item for each in entered if each not in kept for items in self._runs[each].values() for item in items]
        self._roster.mark_left(behind, self._by, state.rounds_ended)
        self._roster.stop(behind, f"the race kept the best {len(kept):,} of {len(entered):,} by {self._by} so far.")
        who = listed([self._runs[each][0][0].entry.name for each in state.left]) or "none"
        where = "to the final, on fresh seeds" if state.round.is_final else "on"
        how_many = f"{len(kept):,} of {plural(len(entered), 'robot')}"
        self._roster.announce(f"Round {state.rounds_ended}: {how_many} go {where}: {who}.")
        self._begin(state)
        return bool(kept)


@dataclass
class Race(Selector):
    criterion: Criterion
    rules: RaceRules = STANDARD_RACE
    finalists: Collection[str] = ()  # the names of those that reach the final whatever they score before it
    compares_robots, adds_seeds, name = True, True, "the race"

    def validate(self, every: Sequence[Settings]) -> None:
        if any(settings.seeds < _FEWEST_SEEDS for settings in every):
            raise UsageError(f"--race needs --seeds {_FEWEST_SEEDS} or more: that is the most that one robot gets.")

    def describe(self, settings: Settings) -> dict[str, str]:
        by = self.criterion.on_task(settings.recorded).text
        return {"race": f"by {by}, with at most {settings.seeds} seeds for a robot"}

    def share_left(self, reached: int, steps: int, settings: Settings, robots: int) -> float:
        return self.rules.runs_in_all(robots, settings.seeds) / robots - reached / steps

    def decide(self, roster: Roster) -> None:
        races = [
            _RunningRace(each, self.rules, roster, self.finalists) for each in competitions(roster, self.criterion)
        ]
        while races:
            groups = [race.futures for race in races]
            ready = races[roster.wait_for_one(groups, lambda: (run for race in races for run in race.likely_next()))]
            if not ready.end_round():
                races.remove(ready)


@dataclass
class Comparison(Selector):
    """A race's final alone, for `compare`."""

    criterion: Criterion
    compares_robots = True

    def validate(self, every: Sequence[Settings]) -> None:
        if any(settings.seeds < 2 for settings in every):
            raise UsageError("a comparison needs --seeds 2 or more.")

    def describe(self, settings: Settings) -> dict[str, str]:
        by = self.criterion.on_task(settings.recorded).text
        return {"compare": f"by {by}, on {plural(settings.seeds, 'fresh seed')} each"}

    def decide(self, roster: Roster) -> None:
        if len({item.entry.run_id for item in roster.items}) < len(roster.items):
            roster.announce("These are one and the same body, so there is nothing to tell apart.")
        roster.mark_fresh(roster.items, self.criterion.on_task(roster.items[0].entry.settings).text, compared=True)
        roster.train(roster.items)
