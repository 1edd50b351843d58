"""A race: steps and seeds go where they can change the winner, and the finalists are scored on fresh seeds."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.results.criterion import Criterion
from sweeprun.results.seed_scores import SeedScores
from sweeprun.settings import Settings
from sweeprun.sweep.planning.plan import PlannedRun
from sweeprun.sweep.selection.competition import Competition, Entrant, competitions, tie_breaker
from sweeprun.sweep.selection.race_rules import FEWEST_SEEDS, Round, in_order, looking_ahead, rounds_for, survivors
from sweeprun.sweep.selection.roster import Guess, Roster
from sweeprun.sweep.selection.selector import Selector
from sweeprun.values import listed, plural


def _until(item: PlannedRun, stage: Round) -> int | None:
    """A script cannot be paused, so it runs whole."""
    return round(stage.share * item.settings.steps) if stage.share < 1 and item.settings.trainer.is_ours else None


@dataclass
class _Runner:
    firsts: Entrant  # its first seed, under each of its names and tasks
    runs: dict[int, list[PlannedRun]] = field(default_factory=dict)  # by the seed's place
    futures: Sequence[Future[Result]] = ()  # of this round
    earlier: SeedScores | None = None  # in the round before

    def enter(self, stage: Round, roster: Roster, by: str) -> None:
        self.runs.setdefault(0, self.firsts)
        for place in stage.seeds:
            if place not in self.runs:
                self.runs[place] = [roster.add_seeds(item, [item.entry.seed + place])[0] for item in self.firsts]
        items = [item for place in stage.seeds for item in self.runs[place]]
        if stage.is_final:
            roster.mark(items, {"by": by, "fresh": True})
        self.futures = [future for item in items for future in roster.train([item], _until(item, stage))]


class _Course:
    """The race of one competition."""

    def __init__(self, competition: Competition, roster: Roster) -> None:
        self._competition, self._roster, self._by = competition, roster, competition.criterion.text
        self._runners = [_Runner(entrant) for entrant in competition.entrants]
        seeds = min(item.settings.seeds for entrant in competition.entrants for item in entrant)
        self._rounds, self._number = rounds_for(len(self._runners), seeds), 0
        self._begin_round()

    def _begin_round(self) -> None:
        for runner in self._runners:
            runner.enter(self._rounds[self._number], self._roster, self._by)

    @property
    def futures(self) -> list[Future[Result]]:
        return [future for runner in self._runners for future in runner.futures]

    def _standing(self, runners: list[_Runner]) -> tuple[list[SeedScores], list[str]]:
        scores = self._competition.scores([[future.result() for future in runner.futures] for runner in runners])
        return scores, [tie_breaker(runner.firsts) for runner in runners]

    def likely_next(self) -> Iterator[Guess]:
        """What the next round would need if this one ended now: runs, with their seeds and rungs."""
        stage = self._rounds[self._number]
        ready = [runner for runner in self._runners if all(future.done() for future in runner.futures)]
        if stage.is_final or not ready:
            return
        following, (scores, names) = self._rounds[self._number + 1], self._standing(ready)
        for index in in_order(scores, names)[: stage.most_kept]:
            for item in ready[index].firsts if scores[index].may_win else ():
                yield from ((item, item.entry.seed + place, _until(item, following)) for place in following.seeds)

    def end_round(self) -> bool:
        """Whether another follows."""
        stage, runners = self._rounds[self._number], self._runners
        if stage.is_final:
            return False
        self._number += 1
        scores, names = self._standing(runners)
        if stage.share < 1:
            for index, runner in enumerate(runners):
                runner.earlier, scores[index] = scores[index], looking_ahead(scores[index], runner.earlier)
        kept = survivors(scores, names, stage.most_kept)
        if not kept and stage.share < 1:  # it is too early for any score
            kept = [index for index, each in enumerate(scores) if not each.barred]
        why = f"the race kept the best {len(kept):,} of {len(runners):,} by {self._by} so far."
        dropped = [runner for index, runner in enumerate(runners) if index not in kept]
        behind = [item for runner in dropped for items in runner.runs.values() for item in items]
        self._roster.mark(behind, {"by": self._by, "left_after": self._number})
        self._roster.stop(behind, why)
        self._runners = [runners[index] for index in kept]
        who = listed([runner.firsts[0].entry.name for runner in self._runners]) or "none"
        where = "to the final, on fresh seeds" if self._rounds[self._number].is_final else "on"
        self._roster.announce(
            f"Round {self._number}: {len(kept):,} of {plural(len(runners), 'robot')} go {where}: {who}."
        )
        self._begin_round()
        return bool(kept)


@dataclass
class Race(Selector):
    criterion: Criterion
    compares_robots, adds_seeds, name = True, True, "the race"

    def validate(self, every: Sequence[Settings]) -> None:
        if any(settings.seeds < FEWEST_SEEDS for settings in every):
            raise UsageError(f"--race needs --seeds {FEWEST_SEEDS} or more: that is the most that one robot gets.")

    def describe(self, settings: Settings) -> dict[str, str]:
        return {"race": f"by {self.criterion.text}, with at most {settings.seeds} seeds for a robot"}

    def share_left(self, reached: int, steps: int, settings: Settings, robots: int) -> float:
        runs, left, done = 0.0, robots, dict[int, float]()
        for stage in rounds_for(robots, settings.seeds):
            runs += left * sum(stage.share - done.get(place, 0) for place in stage.seeds)
            done, left = done | dict.fromkeys(stage.seeds, stage.share), stage.most_kept
        return runs / robots - reached / steps

    def decide(self, roster: Roster) -> None:
        courses = [_Course(competition, roster) for competition in competitions(roster, self.criterion)]

        def likely() -> Iterator[Guess]:
            return (run for course in courses for run in course.likely_next())

        while courses:
            over = courses[roster.wait_for_one([course.futures for course in courses], likely)]
            if not over.end_round():
                courses.remove(over)


@dataclass
class Comparison(Race):
    """The last round alone, for `compare`."""

    adds_seeds = False

    def validate(self, every: Sequence[Settings]) -> None:
        if any(settings.seeds < 2 for settings in every):
            raise UsageError("a comparison needs --seeds 2 or more.")

    def describe(self, settings: Settings) -> dict[str, str]:
        return {"compare": f"by {self.criterion.text}, on {plural(settings.seeds, 'fresh seed')} each"}

    def decide(self, roster: Roster) -> None:
        if len({item.entry.run_id for item in roster.items}) < len(roster.items):
            roster.announce("These are one and the same body, so there is nothing to tell apart.")
        roster.mark(roster.items, {"by": self.criterion.text, "fresh": True, "compared": True})
        roster.train(roster.items)
