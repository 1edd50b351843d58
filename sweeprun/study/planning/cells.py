"""The ways in which a study trains each robot: every point of its grid, on every one of its tasks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results.criterion import Criterion
from sweeprun.results.fitness import Vocabulary
from sweeprun.results.grouping import shared_task
from sweeprun.settings import SETTING_NAMES, Options, Settings, check_names, merge_keywords, overridden
from sweeprun.store.atomic import digest_of
from sweeprun.store.terms import StoredCell
from sweeprun.study.planning.setups import Setup


class Cell(NamedTuple):
    setup: Setup
    part: dict[str, Any] | None  # in a ranking over several tasks

    @property
    def stored(self) -> StoredCell:
        return StoredCell(self.setup.stored, self.part)

    def but(self, **changes: Any) -> "Cell":
        """Under other settings it is another entrant, on all of its tasks alike."""
        deciding = {name: value for name, value in changes.items() if name not in ("seed", "seeds")}
        return Cell(self.setup.but(**changes), another_entrant(self.part, deciding)) if changes else self


def another_entrant(part: dict[str, Any] | None, change: Any) -> dict[str, Any] | None:
    return {**part, "entrant": digest_of([repr(change), part["entrant"]])[:12]} if part and change else part


class Cells:
    """A robot may have settings of its own, which go over the study's."""

    def __init__(self, make: Callable[[Mapping[str, Any]], list[Cell]]) -> None:
        self._make, self._made = make, dict[str, list[Cell]]()

    @classmethod
    def asked_for(cls, settings: Settings, options: Options, more: Mapping[str, Any] | None = None) -> "Cells":
        """`more` are settings for all robots."""
        points = [merge_keywords(*(check_names(t, SETTING_NAMES) for t in (more or {}, p))) for p in options.grid]

        def make(own: Mapping[str, Any]) -> list[Cell]:
            every = (overridden(settings, merge_keywords(point, check_names(own, SETTING_NAMES))) for point in points)
            return [cell for each in every for cell in _for_each_task(each, options)]

        return cls(make)

    @classmethod
    def like(cls, cells: Sequence[Cell]) -> "Cells":
        return cls(lambda own: [cell.but(**check_names(own, SETTING_NAMES)) for cell in cells])

    def of(self, own: Mapping[str, Any]) -> list[Cell]:
        if repr(own) not in self._made:
            self._made[repr(own)] = self._make(own)
        return self._made[repr(own)]


def _for_each_task(settings: Settings, options: Options) -> list[Cell]:
    if not (tasks := options.tasks):
        return [Cell(Setup.of(settings, options), None)]
    weights = {name: task.weight for name, task in tasks.items()}
    owns = {name: task.fitness and task.fitness.text for name, task in tasks.items()}
    setups, meanings = {}, []
    for name, task in tasks.items():
        try:
            setups[name] = setup = Setup.of(overridden(settings, task.settings), options)
        except UsageError as error:
            raise UsageError(f"tasks.{name}: {error}") from None
        # Two sets are ranked together if the fitness means the same on each of their tasks.
        meanings.append(
            shared_task(setup.stored.recorded, task.fitness or options.criterion.fitness) or setup.stored.task
        )
    way = options.way_to_combine
    common = {"set": digest_of([way, weights, owns, meanings])[:6], "combine": way, "weights": weights}
    common.update(entrant=digest_of([setup.digest for setup in setups.values()] + [settings.steps]))
    return [Cell(setup, {"task": name, "rank_by": owns[name], **common}) for name, setup in setups.items()]


def require_a_fitness(criterion: Criterion, cells: Sequence[Cell], tags: set[str]) -> None:
    """A name must hold for some of the runs, and for all those of a task that is combined with others."""

    def vocabulary(setups: Sequence[Setup]) -> Vocabulary:
        def answers(name: str) -> list[bool | None]:
            return [setup.settings.trainer.may_report(setup.inputs, name) for setup in setups]

        metrics = {name for setup in setups for name in setup.settings.task.own_metrics}
        is_open = any(answer is not None for answer in answers("eprewmean"))
        return Vocabulary(metrics, tags, (lambda name: any(answers(name))) if is_open else None)

    for setup, part in cells:
        own = criterion.on_task(setup.stored.recorded).but(part and part["rank_by"])
        if own.fitness.needs_evaluation_beyond(tags) and not setup.settings.eval_episodes:
            raise UsageError(f"--rank-by {own.text} comes from the evaluation. Raise --eval-episodes.")
        if part:
            own.require(vocabulary([setup]))
    if cells and not cells[0].part:
        criterion.require(vocabulary([cell.setup for cell in cells]))
