"""What a search is asked to do. Every usage error is raised here, before anything starts."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sweeprun.errors import UsageError, unknown_name
from sweeprun.results import Result
from sweeprun.results.combining import MEAN_RANK
from sweeprun.results.expression import Expression
from sweeprun.settings import OPTION_NAMES, SETTING_NAMES, check_names, split_keywords
from sweeprun.store.atomic import write_files
from sweeprun.store.findings import BODY_METRICS
from sweeprun.store.layout import OutputFolder
from sweeprun.store.trials import NO_LIMIT, read_search
from sweeprun.study.jobfile import read_search_job
from sweeprun.study.rules.rule import seed_scores
from sweeprun.study.search.bodies import Bodies, as_list
from sweeprun.study.search.varied import Varied
from sweeprun.values import parse_count, parse_flag, to_strict_json

_OWN_NAMES = ("where", "trials", "final_seeds", "stop_early", "tags")
_KEPT = (*_OWN_NAMES, "allow", "skip_flagged")  # its settings are in its launch's terms


class SearchRequest:
    def __init__(
        self, keywords: Mapping[str, Any], job: str | os.PathLike[str] | None = None, kind: type[Bodies] = Varied
    ) -> None:
        given = {name: value for name, value in keywords.items() if value is not None}
        given = given if job is None else read_search_job(os.fspath(job), given, kind.command)
        self.given = check_names(given, SETTING_NAMES + OPTION_NAMES + _OWN_NAMES + kind.keywords)
        given = {**kind.defaults, **self.given}
        for name in given.keys() & {"race", "halving", "min_steps", "shard", "group_by", "grid"}:
            raise UsageError(f"a search stops poor trials and races the best by itself, in one ranking. Drop {name}.")
        first, *second = as_list(given.get("rank_by")) or [None]
        if second[1:]:
            raise UsageError("a search takes one --rank-by, or two for a Pareto front.")
        others = {name: value for name, value in given.items() if name not in _OWN_NAMES + kind.keywords}
        self.settings, options = split_keywords({**others, "rank_by": first}, ceilings_by_default=False)
        self.options = replace(options, rank_by=options.criterion.fitness_on(self.settings.recorded))
        if options.tasks and options.way_to_combine == MEAN_RANK:
            advice = 'Set combine = "worst" or "weights".'
            raise UsageError(f"a search needs a score that stands alone, and a rank does not. {advice}")
        self.criteria = [self.options.criterion, *map(self.options.criterion.but, second)]
        self.where = [Expression("--where", text) for text in as_list(given.get("where"))]
        self.final_seeds = parse_count("--final-seeds", given.get("final_seeds", 3), minimum=2)
        self.stop_early = parse_flag("stop_early", given.get("stop_early", True))
        self.tags: dict[str, Any] = to_strict_json("tags", given.get("tags") or {})
        if os.path.isfile((out := OutputFolder(options.out)).search) and (begun := read_search(out)) and begun.counted:
            given.setdefault("sampler", begun.terms.get("--sampler"))
        self.bodies = kind(given, self.settings, self.criteria)
        self.trials = parse_count("--trials", given.get("trials", NO_LIMIT if options.deadline else self.bodies.trials))
        known = [*self.bodies.names, *(BODY_METRICS if self.settings.trainer.is_ours else ())]
        for name in {name for constraint in self.where for name in constraint.names} - set(known):
            raise unknown_name("name in --where", name, known)

    @property
    def terms(self) -> dict[str, Any]:
        """What must stay the same for earlier trials to count. Their settings and bodies are compared apart."""
        return {
            **self.bodies.terms,
            "--where": [constraint.text for constraint in self.where],
            "--rank-by": [criterion.text for criterion in self.criteria],
            "--allow": list(self.options.allow),
            "--seed": self.settings.seed,
            "--seeds": self.settings.seeds,
        }

    def scores_of(self, records: Sequence[Result]) -> list[float] | None:
        """One body's. None unless every run is sound and has each fitness."""
        scores = [seed_scores([records], each)[0] for each in self.criteria]
        return [each.mean or 0.0 for each in scores] if all(s.may_win and not s.nulls for s in scores) else None

    def keep_in(self, folder: Path) -> dict[str, Any] | None:
        """Copies its files, and returns keywords with paths from there. None if it is made of Python functions."""
        if not all(each.fitness.names for each in self.criteria) or not (keywords := self.bodies.keep_in(folder)):
            return None
        keywords.update({name: self.given[name] for name in _KEPT if name in self.given})
        keywords["rank_by"] = self.terms["--rank-by"]
        if motors := self.given.get("motors"):
            keywords["motors"] = f"other/{os.path.basename(motors)}"
            write_files(folder, {keywords["motors"]: Path(motors).expanduser().read_bytes()})
        with contextlib.suppress(UsageError):
            return dict(to_strict_json("keywords", keywords))
        return None
