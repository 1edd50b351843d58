"""What a search is asked to do. Every usage error is raised here, before anything starts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.results.combining import MEAN_RANK
from sweeprun.results.criterion import Criterion
from sweeprun.results.expression import Expression
from sweeprun.results.fitness import RECORD_NAMES
from sweeprun.settings import OPTION_NAMES, SETTING_NAMES, Options, Settings, check_names, split_keywords
from sweeprun.store.findings import BODY_METRICS
from sweeprun.store.trials import NO_LIMIT
from sweeprun.study.search.maker import Maker
from sweeprun.study.search.optimiser import SAMPLERS
from sweeprun.study.search.space import Space, read_start, require_a_small_grid
from sweeprun.values import parse_choice, parse_count, parse_flag, to_strict_json

SEARCH_NAMES = ("template", "vary", "where", "start", "trials", "sampler", "final_seeds", "stop_early", "tags")


@dataclass(frozen=True)
class SearchRequest:
    make: Maker
    space: Space
    where: list[Expression]
    start: dict[str, Any] | None
    trials: int
    sampler: str
    final_seeds: int
    stop_early: bool
    tags: dict[str, Any]
    criteria: list[Criterion]  # two for a Pareto front
    settings: Settings
    options: Options
    given: dict[str, Any]  # the keywords that it was read from

    @property
    def terms(self) -> dict[str, Any]:
        """What must stay the same for earlier trials to count. Their settings and bodies are compared apart."""
        return {
            "--vary": {name: str(dimension) for name, dimension in self.space.items()},
            "--where": [constraint.text for constraint in self.where],
            "--start": self.start,
            "--rank-by": [criterion.text for criterion in self.criteria],
            "--allow": list(self.options.allow),
            "--sampler": self.sampler,
            "--seed": self.settings.seed,
            "--seeds": self.settings.seeds,
        }


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def read_request(given: Mapping[str, Any]) -> SearchRequest:
    keywords = check_names(given, SETTING_NAMES + OPTION_NAMES + SEARCH_NAMES)
    own = {name: keywords.pop(name) for name in SEARCH_NAMES if name in keywords}
    for name in keywords.keys() & {"race", "halving", "min_steps", "shard", "group_by", "grid"}:
        raise UsageError(f"a search stops poor trials and races the best by itself, in one ranking. Drop {name}.")
    if own.get("template") is None:
        raise UsageError("a search needs a robot's file, or a template: an MJCF file with {{ names }} in it.")
    fitnesses = _as_list(keywords.pop("rank_by", None)) or [None]
    if len(fitnesses) > 2:
        raise UsageError("a search takes one --rank-by, or two for a Pareto front.")
    settings, options = split_keywords({**keywords, "rank_by": fitnesses[0]}, ceilings_by_default=False)
    options = replace(options, rank_by=options.criterion.on_task(settings.recorded).fitness)
    if options.tasks and options.way_to_combine == MEAN_RANK:
        raise UsageError(
            'a search needs a score that stands alone, and a rank does not. Set combine = "worst" or "weights".'
        )
    make = Maker(own["template"], own.get("vary"), settings.motors, settings.reading)
    space = make.space
    if own.get("sampler") == "grid":
        require_a_small_grid(space)
    where = [Expression("--where", text) for text in _as_list(own.get("where"))]
    criteria = [options.criterion, *(options.criterion.but(fitness) for fitness in fitnesses[1:])]
    for name in {name for each in criteria for name in each.fitness.names} & space.keys() & RECORD_NAMES:
        raise UsageError(f"in --rank-by, {name} is also a number of the record. For the parameter, write tags.{name}.")
    known = [*space, *(BODY_METRICS if settings.trainer.is_ours else ())]
    for name in {name for constraint in where for name in constraint.names} - set(known):
        raise unknown_name("name in --where", name, known)
    return SearchRequest(
        make=make,
        space=space,
        where=where,
        start=read_start(own.get("start"), space, make.unchanged()),
        trials=parse_count("--trials", own.get("trials", NO_LIMIT if options.deadline else 50)),
        sampler=parse_choice("sampler", str(own.get("sampler", "tpe")).replace("-", ""), SAMPLERS),
        final_seeds=parse_count("--final-seeds", own.get("final_seeds", 3), minimum=2),
        stop_early=parse_flag("stop_early", own.get("stop_early", True)),
        tags=to_strict_json("tags", own.get("tags") or {}),
        criteria=criteria,
        settings=settings,
        options=options,
        given={**keywords, **own, "rank_by": [each.text for each in criteria]},
    )
