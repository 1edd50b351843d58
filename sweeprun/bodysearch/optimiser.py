"""Optuna, by ask and tell. Its study is in memory, and is rebuilt from the search's own record."""

import contextlib
import math
import random
import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna import distributions, samplers
from optuna.trial import TrialState, create_trial

from sweeprun.bodysearch.space import Choices, Space, require_a_small_grid
from sweeprun.errors import UsageError
from sweeprun.store.trials import Trial

SAMPLERS = ("tpe", "cmaes", "random", "grid")
# For a body without a score. The samplers go by rank alone, so this only has to be below all others.
_WORST = -1e18
_MOST_KNOWN, _BEST_SHARE = 240, 0.25
_RANDOM_AT_FIRST, _FEWEST_FOR_IMPORTANCE = 8, 10


def _distribution(dimension: Any) -> distributions.BaseDistribution:
    if isinstance(dimension, Choices):
        return distributions.CategoricalDistribution(dimension.values)
    kind = distributions.IntDistribution if dimension.is_whole else distributions.FloatDistribution
    return kind(dimension.low, dimension.high, log=dimension.log)


def _sampler(name: str, space: Space, seed: int, asked: int) -> samplers.BaseSampler:
    if name == "grid":
        require_a_small_grid(space)
        return samplers.GridSampler({key: dimension.grid() for key, dimension in space.items()}, seed)
    seed = (seed * 1_000_003 + asked) % 2**32  # or a resumed search would draw its first points again
    if name == "cmaes":
        return samplers.CmaEsSampler(seed=seed, warn_independent_sampling=False)
    return (
        samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_AT_FIRST)
        if name == "tpe"
        else samplers.RandomSampler(seed)
    )


class Optimiser:
    def __init__(self, name: str, space: Space, objectives: int, seed: int, earlier: Sequence[Trial]) -> None:
        if name == "cmaes" and objectives > 1:
            raise UsageError("CMA-ES takes one fitness. For a Pareto front, use --sampler tpe.")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._name, self._space, self._objectives, self._seed = name, space, objectives, seed
        self._distributions = {key: _distribution(dimension) for key, dimension in space.items()}
        self._asked = len(earlier)
        self._begin_study(list(earlier))

    def _begin_study(self, trials: list[Trial]) -> None:
        """A sampler's every step costs by the trials that it knows, so it gets only the best and the latest."""
        if len(trials) >= _MOST_KNOWN and self._name != "grid":
            ended = [trial for trial in trials if trial.state != "running" and not trial.tells_nothing]
            best = sorted(ended, key=self._values, reverse=True)[: _MOST_KNOWN // 8]
            kept = {trial.number for trial in (*best, *ended[-_MOST_KNOWN // 2 :])}
            trials = [trial for trial in trials if trial.number in kept or trial.state == "running"]
        with warnings.catch_warnings(action="ignore"):
            sampler = _sampler(self._name, self._space, self._seed, self._asked)
        self._study = optuna.create_study(directions=["maximize"] * self._objectives, sampler=sampler)
        self._study.add_trials(self._frozen(trial) for trial in trials)
        self._known, self._places = trials, {trial.number: place for place, trial in enumerate(trials)}
        self._room = max(_MOST_KNOWN, len(trials) + _MOST_KNOWN // 4) if self._name != "grid" else math.inf

    def _frozen(self, trial: Trial) -> optuna.trial.FrozenTrial:
        state = TrialState.RUNNING if trial.state == "running" else self._final_state(trial)
        values = self._values(trial) if state == TrialState.COMPLETE else None
        # The starting body may lie outside the ranges.
        inside = {name: value for name, value in trial.parameters.items() if self._space[name].holds(value)}
        distributions = {name: self._distributions[name] for name in inside}
        return create_trial(
            state=state, values=values, params=inside, distributions=distributions, system_attrs=trial.memory
        )

    @staticmethod
    def _final_state(trial: Trial) -> TrialState:
        return TrialState.FAIL if trial.tells_nothing else TrialState.COMPLETE

    def _values(self, trial: Trial) -> list[float]:
        return trial.values or trial.early_values or [_WORST] * self._objectives

    def ask(self, wanted: dict[str, Any] | None = None) -> Trial:
        if len(self._known) >= self._room:
            self._begin_study(self._known)
        trial = Trial(self._asked, dict(wanted or {}))
        if wanted and not all(self._space[name].holds(value) for name, value in wanted.items()):
            self._study.add_trial(self._frozen(trial))
        else:
            if wanted:
                self._study.enqueue_trial(wanted)
            asked = self._study.ask(self._distributions)
            trial.parameters = dict(asked.params)
            if self._name in ("cmaes", "grid"):
                trial.memory = dict(self._study.get_trials(deepcopy=False)[asked.number].system_attrs)
        self._places[trial.number], self._asked = len(self._known), self._asked + 1
        self._known.append(trial)
        return trial

    def ask_at_random(self) -> Trial:
        """For when the sampler keeps coming back to bodies that have been tried."""
        drawn, point = random.Random(f"{self._seed} {self._asked}"), dict[str, Any]()
        for name, each in self._space.items():
            point[name] = drawn.choice(each.values) if isinstance(each, Choices) else each.at(drawn.random())
        return self.ask(None if self._name == "grid" else point)

    def tell(self, trial: Trial) -> None:
        values = None if trial.tells_nothing else self._values(trial)
        with contextlib.suppress(RuntimeError):  # how a grid says that it has been through all its points
            self._study.tell(self._places[trial.number], values, self._final_state(trial))

    def importances(self, trials: Sequence[Trial]) -> dict[str, float] | None:
        """Each varied parameter's share in what sets the best bodies apart, by PED-ANOVA. None where they tie."""
        scored = [
            t for t in trials if (t.values or t.early_values) and self._frozen(t).params.keys() == t.parameters.keys()
        ]
        if len(scored) < _FEWEST_FOR_IMPORTANCE:
            return {}
        values = sorted((self._values(trial)[0] for trial in scored), reverse=True)
        if values[int(_BEST_SHARE * len(values)) - 1] == values[int((1 - _BEST_SHARE) * len(values))]:
            return None
        study = optuna.create_study(direction="maximize")
        for trial in scored:
            study.add_trial(
                create_trial(value=self._values(trial)[0], params=trial.parameters, distributions=self._distributions)
            )
        varied = [name for name in self._space if len({trial.parameters[name] for trial in scored}) > 1]
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE)
            shares = optuna.importance.get_param_importances(study, evaluator=evaluator, params=varied, normalize=False)
        total = sum(shares.values())
        return {name: float(shares.get(name, 0) / total) for name in {**shares, **self._space}} if total > 0 else None
