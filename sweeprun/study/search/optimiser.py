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

from sweeprun.store.trials import Trial
from sweeprun.study.search.choices import undominated
from sweeprun.study.search.space import Choices, Space

# The samplers go by rank alone. Below all finished bodies come those that were stopped, and then those without a score.
_STOPPED, _UNSCORED = -1e18, -1e19
_MOST_KNOWN, _RANDOM_AT_FIRST, _MOST_IMITATED = 240, 8, 25


def _distribution(dimension: Any) -> distributions.BaseDistribution:
    if isinstance(dimension, Choices):
        return distributions.CategoricalDistribution(dimension.values)
    kind = distributions.IntDistribution if dimension.is_whole else distributions.FloatDistribution
    return kind(dimension.low, dimension.high, log=dimension.log)


class Optimiser:
    def __init__(self, name: str, space: Space, objectives: int, seed: int, earlier: Sequence[Trial]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._name, self._space, self._objectives, self._seed = name, space, objectives, seed
        self._distributions = {key: _distribution(dimension) for key, dimension in space.items()}
        self._asked, self._known = len(earlier), list(earlier)
        self._begin_study(self._known)

    def _sampler(self) -> samplers.BaseSampler:
        if self._name == "grid":
            return samplers.GridSampler({key: dimension.grid() for key, dimension in self._space.items()}, self._seed)
        seed = (self._seed * 1_000_003 + self._asked) % 2**32  # or a resumed search would draw its first points again
        if self._name == "random":
            return samplers.RandomSampler(seed)
        tpe = samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_AT_FIRST, gamma=self._imitated)
        # CMA-ES knows only numbers, and would draw the choices at random.
        return tpe if self._name == "tpe" else samplers.CmaEsSampler(seed=seed, independent_sampler=tpe)

    def _imitated(self, ended: int) -> int:
        """TPE draws near the best tenth. If most are rejected, that must not be filled up with them."""
        return min(math.ceil(ended / 10), _MOST_IMITATED, sum(bool(t.values) for t in self._known if self._tells(t)))

    def _begin_study(self, trials: list[Trial]) -> None:
        """A sampler's every step costs by the trials that it knows, so it gets only the best and the latest."""
        if len(trials) >= _MOST_KNOWN and self._name != "grid":
            ended = [trial for trial in trials if trial.state != "running" and self._tells(trial)]
            best, count = sorted(ended, key=self._values, reverse=True), _MOST_KNOWN // 8
            scored = [trial for trial in best if trial.values]
            front = [scored[index] for index in undominated([self._values(trial) for trial in scored])]
            spread = front[:: 1 + len(front) // count]
            kept = {trial.number for trial in (*best[:count], *spread, *ended[-_MOST_KNOWN // 2 :])}
            trials = [trial for trial in trials if trial.number in kept or trial.state == "running"]
        with warnings.catch_warnings(action="ignore"):
            self._study = optuna.create_study(directions=["maximize"] * self._objectives, sampler=self._sampler())
        self._study.add_trials(self._frozen(trial) for trial in trials)
        self._known, self._places = trials, {trial.number: place for place, trial in enumerate(trials)}
        self._room = max(_MOST_KNOWN, len(trials) + _MOST_KNOWN // 4) if self._name != "grid" else math.inf

    def _is_inside(self, trial: Trial) -> bool:
        return all(self._space[name].holds(value) for name, value in trial.parameters.items())

    def _tells(self, trial: Trial) -> bool:
        """The starting body may lie outside a range. Told of it, Optuna would stop learning about that parameter."""
        return not trial.tells_nothing and self._is_inside(trial)

    def _frozen(self, trial: Trial) -> optuna.trial.FrozenTrial:
        if not self._tells(trial):
            return create_trial(state=TrialState.FAIL, system_attrs=trial.memory)
        is_running = trial.state == "running"
        return create_trial(
            state=TrialState.RUNNING if is_running else TrialState.COMPLETE,
            values=None if is_running else self._values(trial),
            params=trial.parameters,
            distributions=self._distributions,
            system_attrs=trial.memory,
        )

    def _values(self, trial: Trial) -> list[float]:
        """An early score is no match for a final one: a cost that grows with training would make it look the best."""
        stopped = [_STOPPED * (1 - math.asinh(value) / 1000) for value in trial.early_values or ()]
        return trial.values or stopped or [_UNSCORED * (1 + self._way_to_the_best(trial))] * self._objectives

    def _way_to_the_best(self, trial: Trial) -> float:
        """Among bodies without a score, CMA-ES would have no slope to climb."""
        best = max((each for each in self._known if each.values), key=lambda each: each.values or [], default=trial)
        ends = ([x for k, own in self._space.items() for x in own.coordinates(t.parameters[k])] for t in (trial, best))
        return math.dist(*ends)

    def _is_lost(self) -> bool:
        """CMA-ES looks near the middle of the ranges, where --where may allow nothing."""
        return len(self._known) >= _RANDOM_AT_FIRST and not any(t.values or t.state == "running" for t in self._known)

    def ask(self, wanted: dict[str, Any] | None = None) -> Trial:
        if self._name == "cmaes" and not wanted and self._is_lost():
            return self.ask_at_random()
        if len(self._known) >= self._room:
            self._begin_study(self._known)
        trial = Trial(self._asked, dict(wanted or {}))
        if not self._is_inside(trial):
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
        if self._is_inside(trial):
            told = (None, TrialState.FAIL) if trial.tells_nothing else (self._values(trial), TrialState.COMPLETE)
            with contextlib.suppress(RuntimeError):  # how a grid says that it has been through all its points
                self._study.tell(self._places[trial.number], *told)
