"""Which of a search's parameters mattered.

A sampler crowds its trials where the fitness is best, so their own spread says little: what matters most varies least.
A Gaussian process is therefore fitted to them, and asked about bodies that are spread evenly over the ranges.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, stats

from sweeprun.store.trials import Trial
from sweeprun.study.search.space import Choices, Range, Space

Array = NDArray[np.float64]

_FEWEST_TRIALS, _MOST_TRIALS, _PROBES = 10, 200, 512
# In nats, over a fit of pure noise. Each further parameter gives luck one more way to make a pattern.
_EVIDENCE, _EVIDENCE_FOR_EACH = 3.0, 0.5
_FITS, _STEPS_BETWEEN, _STRIDE = 12, 30, 1.5
_MOST_DOUBT = 0.25  # the part of the shares that may go elsewhere, in another fit or where no trial has looked
# Of the variance, when each trial is foretold from the others. What passes for noise may be a parameter's fine pattern.
_MOST_UNEXPLAINED = 0.25
_FOLDS = 5
_LOG_WEIGHTS, _LOG_NOISE, _PRIOR_WIDTH = (-12.0, 5.0), (-12.0, 4.0), 3.0


def _scored(trials: Sequence[Trial]) -> list[tuple[Trial, float]]:
    """Each with its first fitness. Those that were stopped get what their early score foretells, if it does."""
    trials = [trial for trial in trials if trial.state != "rejected"]  # a repeat has its twin's score
    pairs = [(trial.early_values[0], trial.values[0]) for trial in trials if trial.values and trial.early_values]
    line = stats.linregress(*zip(*pairs, strict=True)) if len({early for early, _ in pairs}) > 3 else None
    scored = []
    for trial in trials:
        if trial.values:
            scored.append((trial, trial.values[0]))
        elif trial.early_values and line and line.slope > 0 and line.pvalue < 0.01:
            scored.append((trial, line.intercept + line.slope * trial.early_values[0]))
    return scored


def _gaps(first: Array, second: Array, is_choice: NDArray[np.bool_]) -> Array:
    """Squared, for each parameter. Any two choices are equally far apart."""
    gaps = first - second
    return np.where(is_choice, gaps != 0, gaps**2)


def _matern(squared: Array) -> tuple[Array, Array]:
    """Matérn 5/2 plus a constant for the unknown mean, and its slope by the squared distance."""
    distance = np.sqrt(5 * squared)
    decay = np.exp(-distance)
    return 1 + (1 + distance + distance**2 / 3) * decay, -5 / 6 * (1 + distance) * decay


class _Fit(NamedTuple):
    logs: Array  # of the weight of each parameter's squared gap, and of the noise's variance
    inverse: Array  # of the trials' covariance
    variance: float
    evidence: float  # that of noise alone is 0
    loss: float  # with the prior
    gradient: Array

    @classmethod
    def of(cls, logs: Array, gaps: Array, values: Array) -> Self:
        weights, noise, unit = np.exp(logs[:-1]), np.exp(logs[-1]), np.eye(len(values))
        covariance, slope = _matern(gaps @ weights)
        factor = linalg.cho_factor(covariance + noise * unit)
        inverse = linalg.cho_solve(factor, unit)
        pull, off = inverse @ values, np.append(logs[:-1] + 1, 0) / _PRIOR_WIDTH
        variance = values @ pull / len(values)
        evidence = -len(values) / 2 * np.log(variance) - np.log(np.diag(factor[0])).sum()
        by_covariance = (np.outer(pull, pull) / variance - inverse) / 2
        gradient = np.append(np.tensordot(by_covariance * slope, gaps) * weights, noise * np.trace(by_covariance))
        return cls(logs, inverse, variance, evidence, off @ off / 2 - evidence, off / _PRIOR_WIDTH - gradient)


def _bounds(count: int) -> list[tuple[float, float]]:
    return [_LOG_WEIGHTS] * count + [_LOG_NOISE]


def _best_fit(gaps: Array, values: Array) -> _Fit:
    """From a smooth start alone, the fit would take a fine pattern for noise."""
    bounds, fits = _bounds(count := gaps.shape[-1]), []
    for start in (np.append(np.full(count, weight), -3) for weight in (-1.0, 2.0)):
        end = optimize.minimize(lambda logs: _Fit.of(logs, gaps, values)[-2:], start, jac=True, bounds=bounds, tol=1e-5)
        fits.append(_Fit.of(end.x, gaps, values))
    return min(fits, key=lambda fit: fit.loss)


def _likely_fits(gaps: Array, values: Array) -> list[_Fit]:
    """The best fit, and then others that the trials allow too, by Metropolis's walk. Empty if too much is noise."""
    bounds, rng = _bounds(count := gaps.shape[-1]), np.random.default_rng(0)
    fits = [fit := _best_fit(gaps, values)]
    left_out = fit.inverse @ values / np.diag(fit.inverse)
    if fit.evidence < _EVIDENCE + _EVIDENCE_FOR_EACH * count or np.mean(left_out**2) > _MOST_UNEXPLAINED:
        return []
    for step in range(1, _FITS * _STEPS_BETWEEN):
        logs, which = fit.logs.copy(), step % len(bounds)
        logs[which] = np.clip(rng.normal(logs[which], _STRIDE), *bounds[which])
        other = _Fit.of(logs, gaps, values)
        fit = other if other.loss - fit.loss < rng.exponential() else fit
        fits += [fit] * (step % _STEPS_BETWEEN == 0)
    return fits


def _effects(fit: _Fit, points: Array, values: Array, probes: Array, is_choice: NDArray[np.bool_]) -> Array:
    """For each parameter, the mean squared change from drawing it anew: that which is known, and that which is not."""
    weights, (probes, others), effects = np.exp(fit.logs[:-1]), np.split(probes, 2), []
    gaps, moves = _gaps(probes[:, None], points, is_choice), _gaps(probes, others, is_choice) * weights
    squared, new_gaps = gaps @ weights, _gaps(others[:, None], points, is_choice)
    for which, weight in enumerate(weights):
        moved = np.abs(squared + weight * (new_gaps[..., which] - gaps[..., which]))
        change = _matern(moved)[0] - _matern(squared)[0]
        unknown = 2 * (2 - _matern(moves[:, which])[0]) - ((change @ fit.inverse) * change).sum(axis=1)
        effects.append([np.mean((change @ fit.inverse @ values) ** 2), fit.variance * max(0, unknown.mean())])
    return np.array(effects).T


def _jackknife_error(shares: Array, points: Array, values: Array, probes: Array, is_choice: NDArray[np.bool_]) -> float:
    """From fits that each lack some of the trials. At a cliff a few decide the shares, and no one fit shows that."""
    moved, folds = [], values.argsort().argsort() % _FOLDS
    for kept in (folds != fold for fold in range(_FOLDS)):
        fit = _best_fit(_gaps(points[kept, None], points[kept], is_choice), values[kept])
        effects = _effects(fit, points[kept], values[kept], probes, is_choice)[0]
        moved.append(np.abs(effects / effects.sum() - shares).sum() / 2 if effects.any() else 1.0)
    return float(np.sqrt((_FOLDS - 1) * np.mean(np.square(moved))))


def _probes(dimension: Range | Choices, scored: Array, ruled_out: list[float], rng: np.random.Generator) -> Array:
    """Spread evenly, but not beyond the last score at an end where bodies were rejected or gave none."""
    if isinstance(dimension, Choices):
        return rng.choice(np.unique(scored), 2 * _PROBES)
    low = scored.min() if min(ruled_out, default=1) < scored.min() else 0
    high = scored.max() if max(ruled_out, default=0) > scored.max() else 1
    return rng.uniform(low, high, 2 * _PROBES)


def importances(trials: Sequence[Trial], space: Space) -> dict[str, float] | None:
    """Each parameter's share of Sobol's total effects on the first fitness, largest first.

    Empty if too few trials have a score, and None if they cannot tell.
    """
    inside = [trial for trial in trials if all(space[name].holds(value) for name, value in trial.parameters.items())]
    if len(scored := _scored(inside)) < _FEWEST_TRIALS:
        return {}
    if len(scored) > _MOST_TRIALS:  # the earliest are the most widely spread
        scored = [scored[place] for place in np.unique(np.geomspace(1, len(scored), 2 * _MOST_TRIALS).astype(int) - 1)]

    def column(name: str, own: Iterable[Trial]) -> list[float]:
        each = space[name]
        return [*map(each.values.index if isinstance(each, Choices) else each.share, (t.parameters[name] for t in own))]

    known, values = [trial for trial, _ in scored], np.array([value for _, value in scored])
    names = [name for name in space if len(set(column(name, known))) > 1]
    if not names or not 0 < values.std() < np.inf:
        return None
    points, values = np.array([column(name, known) for name in names], float).T, stats.zscore(values)
    is_choice, rng = np.array([isinstance(space[name], Choices) for name in names]), np.random.default_rng(0)
    if not (fits := _likely_fits(_gaps(points[:, None], points, is_choice), values)):
        return None
    out = [trial for trial in inside if not (trial.values or trial.early_values or trial.tells_nothing)]
    probes = np.array([_probes(space[n], own, column(n, out), rng) for n, own in zip(names, points.T, strict=True)]).T
    effects = np.array([_effects(fit, points, values, probes, is_choice) for fit in fits])
    least, most = (each / each.sum(axis=1, keepdims=True) for each in (effects[:, 0], effects.sum(axis=1)))
    shares = dict(zip(names, mean := least.mean(axis=0), strict=True))
    if np.quantile(np.abs(most - mean).sum(axis=1) / 2, 0.9) > _MOST_DOUBT:
        return None
    if _jackknife_error(mean, points, values, probes, is_choice) > _MOST_DOUBT:
        return None
    return {name: float(shares.get(name, 0)) for name in sorted(space, key=lambda name: -shares.get(name, 0))}
