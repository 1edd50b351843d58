"""The samplers and "what mattered", on functions whose answer is known."""

import math
import random
import statistics

import pytest

from sweeprun.store.trials import Trial
from sweeprun.study.search.choices import is_hopeless
from sweeprun.study.search.importance import importances
from sweeprun.study.search.optimiser import Optimiser
from sweeprun.study.search.space import Choices, Range

UNIT = Range(0.0, 1.0)


def searched(sampler, space, fitness, count, seed=0, *, start=None, early=None, allowed=None, reopen_at=None):
    """`count` bodies, as a search asks for them, rejects them and stops them."""
    objectives = len(fitness({name: each.grid()[0] for name, each in space.items()}))
    trials, earlier, optimiser = [], [], Optimiser(sampler, space, objectives, seed, [])
    while len(trials) < count:
        if len(trials) == reopen_at:
            optimiser = Optimiser(sampler, space, objectives, seed, trials)
        trials.append(trial := optimiser.ask(None if trials else start))
        if allowed and not allowed(trial.parameters):
            trial.state = "rejected"
        else:
            values = fitness(trial.parameters)
            trial.early_values = early and list(map(early, values))
            trial.state, trial.values = (
                ("stopped", None) if is_hopeless(trial.early_values, earlier) else ("scored", values)
            )
            earlier += [trial.early_values] * bool(early)
        optimiser.tell(trial)
    return trials


def miss(point):
    return math.dist((point["a"], point["b"]), (0.8, 0.3))


def late_miss(trials):
    return statistics.fmean(miss(trial.parameters) for trial in trials[-15:])


@pytest.mark.parametrize("reopen_at", [None, 20])
@pytest.mark.parametrize("sampler", ["tpe", "cmaes"])
def test_a_cost_does_not_draw_a_search_to_the_bodies_that_it_stopped(sampler, reopen_at):
    how = {"early": lambda final: 0.3 * final, "reopen_at": reopen_at}
    trials = searched(sampler, {"a": UNIT, "b": UNIT}, lambda point: [-1 - miss(point)], 60, **how)
    assert any(trial.state == "stopped" for trial in trials)
    assert late_miss(trials) < 0.25  # at random, 0.5


def test_two_costs_do_not_either():
    def costs(point):
        return [-1 - miss(point) - point["c"] / 10, -1 - miss(point) + point["c"] / 10]

    trials = searched("tpe", dict.fromkeys("abc", UNIT), costs, 60, early=lambda final: 0.3 * final)
    assert late_miss(trials) < 0.3


@pytest.mark.parametrize("reopen_at", [None, 1, 20])
def test_cmaes_learns_though_the_files_own_value_is_outside_a_range(reopen_at):
    how = {"start": {"a": 1.5, "b": 1.5}, "reopen_at": reopen_at}
    trials = searched("cmaes", {"a": UNIT, "b": UNIT}, lambda point: [-miss(point)], 60, **how)
    assert trials[0].parameters == {"a": 1.5, "b": 1.5}
    assert late_miss(trials) < 0.15


def test_cmaes_learns_a_choice_too():
    space = {"a": UNIT, "b": UNIT, "kind": Choices(tuple("pqrst"))}
    trials = searched("cmaes", space, lambda point: [(point["kind"] == "r") - miss(point)], 60)
    assert sum(trial.parameters["kind"] == "r" for trial in trials[-20:]) >= 12  # at random, 4


def corner(point):
    return point["a"] > 0.85 and point["b"] < 0.15


@pytest.mark.parametrize("sampler", ["tpe", "cmaes"])
def test_a_search_finds_and_keeps_to_the_few_bodies_that_are_allowed(sampler):
    for seed in range(3):
        trials = searched(sampler, {"a": UNIT, "b": UNIT}, lambda point: [-miss(point)], 200, seed, allowed=corner)
        assert sum(trial.state == "scored" for trial in trials) >= 20  # at random, 4


def hill(noise, seed=0):
    """Over the ranges, `a` has 90% of the variance, `b` 10% and `c` none."""
    rng = random.Random(seed)
    return lambda point: [-3 * (point["a"] - 0.5) ** 2 - (point["b"] - 0.5) ** 2 + rng.gauss(0, noise)]


@pytest.mark.parametrize("noise", [0, 0.03])
@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "random", "grid"])
def test_what_mattered_is_the_same_wherever_the_sampler_has_looked(sampler, noise):
    trials = searched(sampler, space := dict.fromkeys("cba", UNIT), hill(noise), 80)
    shares = importances(trials, space)
    assert list(shares) == ["a", "b", "c"]
    assert shares == pytest.approx({"a": 0.9, "b": 0.1, "c": 0}, abs=0.1)


@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "random", "grid"])
def test_a_choice_can_matter_most(sampler):
    rng, worth = random.Random(0), {"p": 0, "q": 1, "r": 0.2}
    space = {"a": UNIT, "idle": Choices((1, 2, 3)), "kind": Choices(tuple(worth))}
    trials = searched(sampler, space, lambda p: [worth[p["kind"]] + p["a"] / 2 + rng.gauss(0, 0.05)], 45)
    assert importances(trials, space) == pytest.approx({"kind": 0.9, "a": 0.1, "idle": 0}, abs=0.1)


def test_stopped_trials_count_by_what_their_early_cost_foretells():
    space, fitness = dict.fromkeys("cba", UNIT), hill(0.01)
    trials = searched("random", space, fitness, 50, early=lambda final: 0.3 * (final - 5))
    assert importances(trials, space) == pytest.approx({"a": 0.9, "b": 0.1, "c": 0}, abs=0.1)


@pytest.mark.parametrize("sampler", ["tpe", "cmaes", "random", "grid"])
def test_nothing_is_said_of_mere_noise(sampler):
    rng = random.Random(0)
    for seed in range(3):
        trials = searched(sampler, space := dict.fromkeys("abc", UNIT), lambda _: [rng.gauss(0, 1)], 24, seed)
        assert importances(trials, space) is None


def test_a_fixed_parameter_never_matters_and_nothing_does_among_ties():
    def shares(score):
        trials = [Trial(n, {"x": n / 20, "fixed": 1}, "scored", values=[score(n)]) for n in range(20)]
        return importances(trials, {"x": UNIT, "fixed": Choices((1,))})

    assert shares(float) == {"x": 1, "fixed": 0}
    assert shares(lambda n: float(n == 3)) is None
