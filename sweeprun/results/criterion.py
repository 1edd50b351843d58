"""All that decides how runs are ranked: their fitness, which flags may win, and how they are split."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.flags import BARRING, BARRING_A_GAIT, BARRING_THE_PAY
from sweeprun.results.fitness import Fitness, Formula, Function, Vocabulary, as_fitness
from sweeprun.results.record import Result
from sweeprun.store.manifest import Manifest
from sweeprun.store.terms import RankedBy
from sweeprun.task.registry import find_task

_formula = cache(Formula)
_UNNAMED = Formula("eprewmean")  # it gives way to a task's own
_ALLOWABLE = (*BARRING, *BARRING_A_GAIT, *BARRING_THE_PAY)


@dataclass(frozen=True)
class Criterion:
    fitness: Fitness = _UNNAMED
    allow: tuple[str, ...] = ()
    group_by: str | None = None  # a tag

    @classmethod
    def of(cls, rank_by: Any) -> "Criterion":
        return rank_by if isinstance(rank_by, cls) else cls().but(rank_by)

    @property
    def text(self) -> str:
        return self.fitness.text

    def but(self, rank_by: Any = None, allow: Any = None, group_by: Any = None) -> "Criterion":
        """With what the user gave in place of its own."""
        return replace(
            self,
            fitness=self.fitness if rank_by is None else as_fitness(rank_by),
            allow=read_allowed("allow", allow) if allow else self.allow,
            group_by=self.group_by if group_by is None else read_group("group_by", group_by),
        )

    def require(self, vocabulary: Vocabulary) -> None:
        self.fitness.require(vocabulary)
        if self.group_by and self.group_by not in vocabulary.tags:
            raise unknown_name("tag in --group-by", self.group_by, vocabulary.tags)

    def fitness_for(self, record: Result) -> Fitness:
        """One task of several may have a fitness of its own."""
        own = record.combined and record.combined.get("rank_by")
        return _formula(own) if own else self.fitness_on(record.settings)

    def fitness_on(self, settings: Mapping[str, Any]) -> Fitness:
        """For runs with these recorded settings."""
        own = "env" in settings and find_task(settings["env"]).rank_by(settings["env_kwargs"])
        return _formula(own) if own and self.fitness is _UNNAMED else self.fitness

    def on_task(self, settings: Mapping[str, Any]) -> "Criterion":
        return replace(self, fitness=self.fitness_on(settings))

    def value(self, record: Result) -> float | None:
        return self.fitness_for(record).of(record)

    def scored(self, record: Result) -> Result:
        value, why = self.fitness_for(record).judge(record)
        return record.but(fitness=value, fitness_reason=why)

    def barring(self, record: Result) -> list[str]:
        """The flags for which this run may not win."""
        barring = BARRING + (find_task(record.env).barring if record.env and record.flags else ())
        barring += BARRING_THE_PAY if record.flags and self.fitness_for(record).depends_on_pay else ()
        return [flag for flag in record.flags if flag in barring and flag not in self.allow]

    def for_manifest(self, *, given: bool) -> RankedBy:
        """`given` says whether the launch chose its fitness, or else goes along with the folder's."""
        text = None if self.fitness is _UNNAMED else self.text
        return RankedBy(text, given, isinstance(self.fitness, Function), self.allow, self.group_by)


def read_allowed(name: str, value: Any) -> tuple[str, ...]:
    parts = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    flags = {flag.strip() for part in parts for flag in str(part).split(",")}
    for flag in flags - set(_ALLOWABLE):
        raise unknown_name(f"flag in --{name}", flag, _ALLOWABLE)
    return tuple(sorted(flags))


def read_group(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.removeprefix("tags."):
        raise UsageError(f"{name} must name a tag, as in tags.family, not {value!r}.")
    return value.removeprefix("tags.")


def criterion_of_folder(manifests: Sequence[Manifest]) -> Criterion:
    """That of the launches which asked for most of its runs. A launch that names none goes along with the folder."""
    current, votes, tally = RankedBy(is_given=True), dict[tuple[str, str, int], RankedBy](), Counter[RankedBy]()
    for manifest in manifests:
        own = manifest.header.ranked_by if manifest.header else RankedBy()
        if not own.is_given:
            own = replace(current, allow=own.allow, group_by=own.group_by) if own.allow or own.group_by else current
        for entry in manifest.entries:
            if entry.key in votes:
                tally[votes[entry.key]] -= 1
            votes[entry.key] = own
            tally[own] += 1
        current = max([own, current, *tally], key=tally.__getitem__)
    fitness = (Fitness if current.is_function else Formula)(current.text) if current.text else _UNNAMED
    return Criterion(fitness, current.allow, current.group_by)
