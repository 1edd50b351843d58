"""Settling what is asked for each robot, without reading the robots."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results.criterion import Criterion
from sweeprun.results.fitness import Vocabulary
from sweeprun.results.grouping import shared_task
from sweeprun.robot.source import Robot, label_of
from sweeprun.robot.tags import tags_in
from sweeprun.settings import Options, Settings, overridden
from sweeprun.store.atomic import digest_of
from sweeprun.sweep.planning.naming import Namer, absolute_path, repeat_of
from sweeprun.sweep.planning.recipes import RecipeBase
from sweeprun.sweep.planning.stored import StoredRobot
from sweeprun.values import to_strict_json


class Request(NamedTuple):
    robot: Robot
    base: RecipeBase
    identity: str
    seeds: list[int]
    tags: dict[str, Any]
    part: dict[str, Any] | None  # in a ranking over several tasks

    def combined(self, body: str) -> dict[str, Any] | None:
        if isinstance(self.robot, StoredRobot) and self.robot.keeps_its_place:
            return self.part
        return self.part and {**self.part, "entrant": digest_of([body, self.part["entrant"]])[:12]}


Variant = tuple[RecipeBase, dict[str, Any] | None]


class Resolver:
    def __init__(self, settings: Settings, options: Options, namer: Namer) -> None:
        self._settings, self._options, self._namer = settings, options, namer
        self._tags: set[str] = set()

    def resolve(
        self, robots: Iterable[Robot], also: Sequence[Criterion] = (), *, first_seeds: bool = False
    ) -> list[Request]:
        variants: dict[str, list[Variant]] = {}
        listed: Counter[tuple[str, str, int]] = Counter()
        requests = []
        for robot in robots:
            try:
                if (overrides := repr(robot.settings)) not in variants:
                    variants[overrides] = self._for_each_task(overridden(self._settings, robot.settings))
                tags = to_strict_json("tags", {**(tags_in(absolute_path(robot)) if robot.path else {}), **robot.tags})
            except UsageError as error:
                raise UsageError(f"{label_of(robot)}: {error}" if robot.settings or robot.tags else error) from None
            self._tags.update(tags)
            identity = self._namer.identify(robot)
            for base, part in variants[overrides]:
                if isinstance(robot, StoredRobot) and robot.keeps_its_place:
                    base, part = base.shown_as(robot.entry.settings), robot.entry.combined
                first = base.settings.seed
                seeds = list(range(first, first + (1 if first_seeds else base.settings.seeds)))
                keys = [(identity, base.settings_key, seed) for seed in seeds]
                listed.update(keys)
                repeated = repeat_of(identity, max(map(listed.__getitem__, keys)))
                base.require_motors(robot)
                requests.append(Request(robot, base, repeated, seeds, tags, part))
        if requests:
            for criterion in (self._options.criterion, *also):
                self._require_a_fitness(criterion, [variant for each in variants.values() for variant in each])
        return requests

    def _for_each_task(self, settings: Settings) -> list[Variant]:
        tasks = self._options.tasks
        if not tasks:
            return [(RecipeBase(settings, self._options), None)]
        weights = {name: task.weight for name, task in tasks.items()}
        way = self._options.way_to_combine
        owns = {name: task.fitness and task.fitness.text for name, task in tasks.items()}
        bases = {}
        for name, task in tasks.items():
            try:
                bases[name] = RecipeBase(overridden(settings, task.settings), self._options)
            except UsageError as error:
                raise UsageError(f"tasks.{name}: {error}") from None
        # Two sets are ranked together if the fitness means the same on each of their tasks.
        fitnesses = {name: task.fitness or self._options.criterion.fitness for name, task in tasks.items()}
        meanings = [
            shared_task(base.settings.recorded, fitnesses[name]) or base.task_text for name, base in bases.items()
        ]
        common = {"set": digest_of([way, weights, owns, meanings])[:6], "combine": way, "weights": weights}
        common.update(entrant=digest_of([base.training_hash for base in bases.values()] + [settings.steps]))
        return [(base, {"task": name, "rank_by": owns[name], **common}) for name, base in bases.items()]

    def _require_a_fitness(self, criterion: Criterion, variants: Sequence[Variant]) -> None:
        """A name must hold for some of the runs, and for all those of a task that is combined with others."""
        for base, part in variants:
            fitness = (part and self._options.tasks[part["task"]].fitness) or criterion.on_task(
                base.settings.recorded
            ).fitness
            if fitness.needs_evaluation_beyond(self._tags) and not base.settings.eval_episodes:
                raise UsageError(f"--rank-by {fitness.text} comes from the evaluation. Raise --eval-episodes.")
            if part:
                criterion.but(fitness).require(self._vocabulary([base]))
        if not self._options.tasks:
            criterion.require(self._vocabulary([base for base, _ in variants]))

    def _vocabulary(self, bases: Sequence[RecipeBase]) -> Vocabulary:
        def answers(name: str) -> list[bool | None]:
            return [base.settings.trainer.may_report(base.inputs, name) for base in bases]

        metrics = {name for base in bases for name in base.settings.task.own_metrics}
        is_open = any(answer is not None for answer in answers("eprewmean"))
        return Vocabulary(metrics, self._tags, (lambda name: any(answers(name))) if is_open else None)
