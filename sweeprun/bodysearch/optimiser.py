"""Optuna, by ask and tell. Its study is in memory, and is rebuilt from the search's own record."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna import distributions, samplers
from optuna.trial import TrialState, create_trial

from sweeprun.bodysearch.space import Choices, Space
from sweeprun.errors import UsageError
from sweeprun.store.trials import Trial

SAMPLERS = ("tpe", "cmaes", "random", "grid")
# For a body without a score. The samplers go by rank alone, so this only has to be below all others.
_WORST = -1e18
_RANDOM_AT_FIRST, _FEWEST_FOR_IMPORTANCE = 8, 10


def _distribution(dimension: Any) -> distributions.BaseDistribution:
    if isinstance(dimension, Choices):
        return distributions.CategoricalDistribution(dimension.values)
    kind = distributions.IntDistribution if dimension.is_whole else distributions.FloatDistribution
    return kind(dimension.low, dimension.high, log=dimension.log)


def _sampler(name: str, space: Space, seed: int, asked: int) -> samplers.BaseSampler:
    if name == "grid":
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
        self._objectives, self._keeps_memory = objectives, name in ("cmaes", "grid")
        self._distributions = {key: _distribution(dimension) for key, dimension in space.items()}
        with warnings.catch_warnings(action="ignore"):
            sampler = _sampler(name, space, seed, len(earlier))
        self._study = optuna.create_study(directions=["maximize"] * objectives, sampler=sampler)
        self._study.add_trials(self._frozen(trial) for trial in earlier)

    def _frozen(self, trial: Trial) -> optuna.trial.FrozenTrial:
        state = TrialState.RUNNING if trial.state == "running" else self._final_state(trial)
        values = self._values(trial) if state == TrialState.COMPLETE else None
        return create_trial(
            state=state,
            values=values,
            params=trial.parameters,
            distributions=self._distributions,
            system_attrs=trial.memory,
        )

    @staticmethod
    def _final_state(trial: Trial) -> TrialState:
        return TrialState.FAIL if trial.tells_nothing else TrialState.COMPLETE

    def _values(self, trial: Trial) -> list[float]:
        return trial.values or trial.early_values or [_WORST] * self._objectives

    def ask(self, wanted: dict[str, Any] | None = None) -> Trial:
        if wanted:
            self._study.enqueue_trial(wanted)
        asked = self._study.ask(self._distributions)
        memory = self._study.get_trials(deepcopy=False)[asked.number].system_attrs if self._keeps_memory else {}
        return Trial(asked.number, dict(asked.params), memory=dict(memory))

    def tell(self, trial: Trial) -> None:
        with contextlib.suppress(RuntimeError):  # how a grid says that it has been through all its points
            self._study.tell(
                trial.number, None if trial.tells_nothing else self._values(trial), self._final_state(trial)
            )

    def importances(self, trials: Sequence[Trial]) -> dict[str, float]:
        """Each parameter's share in what sets the best bodies apart, by PED-ANOVA."""
        scored = [trial for trial in trials if trial.values or trial.early_values]
        if len(scored) < _FEWEST_FOR_IMPORTANCE:
            return {}
        study = optuna.create_study(direction="maximize")
        for trial in scored:
            study.add_trial(
                create_trial(value=self._values(trial)[0], params=trial.parameters, distributions=self._distributions)
            )
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
            return {
                name: float(share)
                for name, share in optuna.importance.get_param_importances(study, evaluator=evaluator).items()
            }
