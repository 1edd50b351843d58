"""More steps or seeds for a ranking's leaders, or other conditions."""

from collections.abc import Mapping, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from sweeprun.errors import UsageError
from sweeprun.results import Result
from sweeprun.results.ranking import Row
from sweeprun.results.record import cleaned_advice
from sweeprun.settings import Options
from sweeprun.settings.keywords import MOST_SEEDS_BY_A_DEADLINE, NO_CEILING
from sweeprun.store.atomic import digest_of
from sweeprun.store.terms import Size, Terms
from sweeprun.study.errands import Errand
from sweeprun.study.planning.runs import Run
from sweeprun.study.planning.stored import StoredRuns
from sweeprun.values import parse_count, to_strict_json

# For a policy that has learned its gait already.
_GENTLY = {"starts": 1, "log_std_init": -1.0}


class Wish(NamedTuple):
    """What the leaders are to get."""

    top: int | None = None
    steps: str | None = None  # +N more, or N in all
    seeds: int | None = None
    env_kwargs: Mapping[str, Any] | None = None
    trials: str | None = None  # for a search

    @classmethod
    def read(cls, top: Any, steps: Any, seeds: Any, env_kwargs: Mapping[str, Any] | None, trials: Any) -> "Wish":
        top, seeds = (None if n is None else parse_count(flag, n) for flag, n in (("--top", top), ("--seeds", seeds)))
        return cls(top, steps and str(steps).strip(), seeds, env_kwargs, trials and str(trials))

    @property
    def stored(self) -> dict[str, Any]:
        return dict(to_strict_json("--env-kwarg", self._asdict()))

    @property
    def is_given(self) -> bool:
        return bool(self.steps or self.seeds or self.env_kwargs)


def with_more(rows: Sequence[Row], wish: Wish, stored: StoredRuns, options: Options) -> Errand:
    """More steps or seeds, or other conditions. Each seed goes on from its own policy, and a new one catches up."""
    runs, asked = list[Run](), wish.stored
    firsts = [[stored.run_of(r) for r in _one_for_each_task(row)] for row in rows]
    if wish.steps and not any(run.settings["steps"] for own in firsts for run in own):
        raise UsageError("--steps does nothing for a command without {steps}. Give --seeds instead.")
    had = Size(max(i.planned_steps for own in firsts for i in own), min(len(seeds_of(row)) for row in rows))
    if options.deadline:  # which gives all the same
        steps = _total(wish.steps, had.steps) if wish.steps else NO_CEILING
        wish = wish._replace(steps=str(steps), seeds=wish.seeds or MOST_SEEDS_BY_A_DEADLINE)
    for row, own in zip(rows, firsts, strict=True):
        seeds = seeds_of(row, wish.seeds)
        for run in (_going_on(each, wish, seeds) for each in own):
            runs += [run.with_seed(seed) for seed in (seeds[:1] if options.deadline else seeds)]
    return Errand(options, Terms(deadline=options.deadline, had=had, wish=asked), runs)


def _one_for_each_task(row: Row) -> list[Result]:
    return list({record.combined and record.combined["task"]: record for record in row.records}.values())


def seeds_of(row: Row, wanted: int | None = None) -> list[int]:
    """Those that it has, and then the lowest that it lacks."""
    own = sorted({record.seed for record in row.records})
    lacking = (seed for seed in count(own[0]) if seed not in own)
    return sorted([*own, *islice(lacking, wanted)][:wanted]) if wanted else own


def _total(steps: str, had: int) -> int:
    return had * steps.startswith("+") + parse_count("--steps", steps.lstrip("+"))


def _going_on(run: Run, wish: Wish, seeds: Sequence[int]) -> Run:
    """Under other conditions it gets by default as many steps again."""
    name, had, settings = run.name, run.planned_steps, run.setup.settings
    changes = {"seed": seeds[0], "seeds": len(seeds), "env_kwargs": wish.env_kwargs or {}}
    setup = run.setup.but(**changes)
    is_changed = setup.settings.env_kwargs != settings.env_kwargs
    total = _total(wish.steps, had) if wish.steps else 2 * had if is_changed else had
    if settings.trainer.rounded(total) == had and not is_changed:
        return run.under(setup if total != NO_CEILING else setup.but(steps=total))
    if total <= had:
        raise UsageError(f"{name} has had {had:,} steps already. For more, write --steps +{wish.steps}.")
    if not settings.trainer.is_ours or not (is_changed or settings.hyper.depends_on_steps):
        return run.under(setup.but(steps=total), change=wish.steps)
    if run.finished and run.finished.cleaned:
        raise UsageError(f"{name} has no policy to go on from: {cleaned_advice(run.folder.path)}.")
    rate = settings.hyper.learning_rate / (1 if settings.steps_before or settings.hyper.cooling else 2)
    setup = setup.going_on(name, had, steps=total, ppo={**_GENTLY, "learning_rate": rate})
    longer = run.under(setup, run, change=(wish.steps, wish.env_kwargs))
    if longer.combined and wish.env_kwargs:
        longer.combined["set"] = digest_of([longer.combined["set"], repr(wish.env_kwargs)])[:6]
    return longer
