"""What a search is asked to do. Every usage error is raised here, before anything starts."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.results import Result
from sweeprun.results.combining import MEAN_RANK
from sweeprun.results.expression import Expression
from sweeprun.results.fitness import RECORD_NAMES
from sweeprun.settings import OPTION_NAMES, SETTING_NAMES, check_names, split_keywords
from sweeprun.store.atomic import write_files
from sweeprun.store.findings import BODY_METRICS
from sweeprun.store.trials import NO_LIMIT, Trial
from sweeprun.study.jobfile import read_search_job
from sweeprun.study.rules.rule import seed_scores
from sweeprun.study.search.space import read_start, require_a_small_grid
from sweeprun.values import parse_choice, parse_count, parse_flag, to_strict_json

if TYPE_CHECKING:  # Optuna and Jinja are an extra
    from sweeprun.study.search.optimiser import Optimiser

SAMPLERS = ("tpe", "cmaes", "random", "grid")
_OWN_NAMES = ("template", "vary", "where", "start", "trials", "sampler", "final_seeds", "stop_early", "tags")
_KEPT = (*_OWN_NAMES, "rank_by", "allow", "skip_flagged")  # its settings are in its launch's terms


def require_extra(*names: str) -> None:
    if missing := [name for name in names if not find_spec(name)]:
        raise UsageError(f"this needs sweeprun's search extra: pip install {' '.join(missing)}")


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


class SearchRequest:
    def __init__(self, keywords: Mapping[str, Any], job: str | os.PathLike[str] | None = None) -> None:
        require_extra("optuna", "cmaes", "jinja2")
        from sweeprun.study.search.maker import Maker

        given = {name: value for name, value in keywords.items() if value is not None}
        given = given if job is None else read_search_job(os.fspath(job), given)
        self.given = given = check_names(given, SETTING_NAMES + OPTION_NAMES + _OWN_NAMES)
        for name in given.keys() & {"race", "halving", "min_steps", "shard", "group_by", "grid"}:
            raise UsageError(f"a search stops poor trials and races the best by itself, in one ranking. Drop {name}.")
        if "template" not in given:
            raise UsageError("a search needs a robot's file, or a template: an MJCF file with {{ names }} in it.")
        first, *second = _as_list(given.get("rank_by")) or [None]
        if second[1:]:
            raise UsageError("a search takes one --rank-by, or two for a Pareto front.")
        others = {name: value for name, value in given.items() if name not in _OWN_NAMES}
        self.settings, options = split_keywords({**others, "rank_by": first}, ceilings_by_default=False)
        self.options = replace(options, rank_by=options.criterion.fitness_on(self.settings.recorded))
        if options.tasks and options.way_to_combine == MEAN_RANK:
            advice = 'Set combine = "worst" or "weights".'
            raise UsageError(f"a search needs a score that stands alone, and a rank does not. {advice}")
        self.criteria = [self.options.criterion, *map(self.options.criterion.but, second)]
        self.make = Maker(given["template"], given.get("vary"), self.settings.motors, self.settings.reading)
        self.space = self.make.space
        self.where = [Expression("--where", text) for text in _as_list(given.get("where"))]
        self.start = read_start(given.get("start"), self.space, self.make.unchanged())
        self.trials = parse_count("--trials", given.get("trials", NO_LIMIT if options.deadline else 50))
        self.sampler = parse_choice("sampler", str(given.get("sampler", "tpe")).replace("-", ""), SAMPLERS)
        self.final_seeds = parse_count("--final-seeds", given.get("final_seeds", 3), minimum=2)
        self.stop_early = parse_flag("stop_early", given.get("stop_early", True))
        self.tags: dict[str, Any] = to_strict_json("tags", given.get("tags") or {})
        self._validate()

    def _validate(self) -> None:
        if self.sampler == "grid":
            require_a_small_grid(self.space)
        if self.sampler == "cmaes" and self.criteria[1:]:
            raise UsageError("CMA-ES takes one fitness. For a Pareto front, use --sampler tpe.")
        for name in {name for each in self.criteria for name in each.fitness.names} & self.space.keys() & RECORD_NAMES:
            raise UsageError(
                f"in --rank-by, {name} is also a number of the record. For the parameter, write tags.{name}."
            )
        known = [*self.space, *(BODY_METRICS if self.settings.trainer.is_ours else ())]
        for name in {name for constraint in self.where for name in constraint.names} - set(known):
            raise unknown_name("name in --where", name, known)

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

    def new_sampler(self, earlier: Sequence[Trial]) -> "Optimiser":
        from sweeprun.study.search.optimiser import Optimiser

        return Optimiser(self.sampler, self.space, len(self.criteria), self.settings.seed, earlier)

    def scores_of(self, records: Sequence[Result]) -> list[float] | None:
        """One body's. None unless every run is sound and has each fitness."""
        scores = [seed_scores([records], each)[0] for each in self.criteria]
        return [each.mean or 0.0 for each in scores] if all(s.may_win and not s.nulls for s in scores) else None

    def keep_in(self, folder: Path) -> dict[str, Any] | None:
        """Copies its files, and returns keywords with paths from there. None if it is made of Python functions."""
        keywords = {name: value for name, value in self.given.items() if name in _KEPT}
        if callable(keywords["template"]) or not all(criterion.fitness.names for criterion in self.criteria):
            return None
        keywords.update(template=self.make.keep_in(folder), rank_by=self.terms["--rank-by"])
        if not self.make.template:
            keywords |= dict.fromkeys(self.settings.reading.overrides)  # this copy has been read that way already
        if motors := self.given.get("motors"):
            keywords["motors"] = f"other/{os.path.basename(motors)}"
            write_files(folder, {keywords["motors"]: Path(motors).expanduser().read_bytes()})
        # A tuple is a range and a list is choices, but JSON has only lists.
        keywords["vary"] = {
            k: ":".join(map(str, v)) if isinstance(v, tuple) else v for k, v in keywords["vary"].items()
        }
        with contextlib.suppress(UsageError):
            return dict(to_strict_json("keywords", keywords))
        return None
