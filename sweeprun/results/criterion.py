"""All that decides how runs are ranked: their fitness, which flags may win, and how they are split."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.flags import BARRING
from sweeprun.results.fitness import Fitness, Formula, Function, Vocabulary, as_fitness
from sweeprun.results.record import Result
from sweeprun.store.manifest import Manifest

DEFAULT_RANK_BY = "eprewmean"


@dataclass(frozen=True)
class Criterion:
    fitness: Fitness = field(default_factory=lambda: Formula(DEFAULT_RANK_BY))
    allow: tuple[str, ...] = ()
    group_by: str | None = None  # a tag
    _of_tasks: dict[str, Fitness] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, rank_by: Any) -> "Criterion":
        return rank_by if isinstance(rank_by, cls) else cls(as_fitness(rank_by))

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
        if not (own := record.combined and record.combined.get("rank_by")):
            return self.fitness
        if own not in self._of_tasks:
            self._of_tasks[own] = Formula(own)
        return self._of_tasks[own]

    def value(self, record: Result) -> float | None:
        return self.fitness_for(record).of(record)

    def scored(self, record: Result) -> Result:
        value, why = self.fitness_for(record).judge(record)
        return record.but(fitness=value, fitness_reason=why)

    def barring(self, record: Result) -> list[str]:
        """The flags for which this run may not win."""
        return [flag for flag in record.flags if flag in BARRING and flag not in self.allow]

    def for_manifest(self, *, given: bool) -> dict[str, Any]:
        """`given` says whether the launch chose its fitness, or else goes along with the folder's."""
        how = {"given": given, "function": isinstance(self.fitness, Function)}
        return {"rank_by": self.text, "ranking": {**how, "allow": self.allow, "group_by": self.group_by}}


def read_allowed(name: str, value: Any) -> tuple[str, ...]:
    parts = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    flags = {flag.strip() for part in parts for flag in str(part).split(",")}
    for flag in flags - set(BARRING):
        raise unknown_name(f"flag in --{name}", flag, BARRING)
    return tuple(sorted(flags))


def read_group(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.removeprefix("tags."):
        raise UsageError(f"{name} must name a tag, as in tags.family, not {value!r}.")
    return value.removeprefix("tags.")


def criterion_of_folder(manifests: Sequence[Manifest]) -> Criterion:
    """That of the launches which asked for most of its runs. A launch that names none goes along with the folder."""
    current: tuple[Any, ...] = (DEFAULT_RANK_BY, False, (), None)
    votes: dict[tuple[str, str, int], tuple[Any, ...]] = {}
    tally: Counter[tuple[Any, ...]] = Counter()
    for manifest in manifests:
        how, own = manifest.header.get("ranking", {}), current
        allowed, group_by = tuple(how.get("allow", ())), how.get("group_by")
        if how.get("given", True) and "rank_by" in manifest.header:
            own = manifest.header["rank_by"], how.get("function", False), allowed, group_by
        elif allowed or group_by:
            own = *current[:2], allowed, group_by
        for entry in manifest.entries:
            if entry.key in votes:
                tally[votes[entry.key]] -= 1
            votes[entry.key] = own
            tally[own] += 1
        current = max([own, current, *tally], key=tally.__getitem__)
    text, is_function, allow, group_by = current
    return Criterion(Fitness(text) if is_function else Formula(text), allow, group_by)
