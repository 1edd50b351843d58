"""Several short starts that differ in noise and seed, of which the most promising carries on.

If that one stays up but goes nowhere, or is drowned by its own noise, the run begins again in another way.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sweeprun.settings import Settings
from sweeprun.task.runtime import Limbs

# An episode that ends early forgoes about this many steps' reward.
_HORIZON = 250
# Spreads are those of stretches of this many steps, whatever the rollout's length.
_STRETCH = 64
_RECENT_STEPS = 16_384
_LOWEST_LEVEL = 2  # in steps of `noise_step`
_LEAST_GROWTH = 0.02  # of log_std, which wanders by about this much


@dataclass
class Starts:
    """Part of a run's checkpoint."""

    # Each one's seed, level and log_std_init, and after its warmup its promise.
    tried: list[dict[str, Any]] = field(default_factory=list)
    current: int = 0
    earnings: list[list[float]] = field(default_factory=list)  # of the start that warms up, by rollout and env
    terminations: list[int] = field(default_factory=list)
    was_steady: bool = False  # the last to warm up seldom fell
    stretch: float = 1.0  # of the horizon: a slow body that looks only a second ahead learns to stand still
    balances: bool = False  # and is paid for it
    crawl: float | None = None  # see `Limbs`
    recent_pay: float = 0.0  # for a step, and likewise the terminations
    recent_ends: float = 0.0
    retries: int = 0
    was_drowned: bool = False

    @property
    def is_warming_up(self) -> bool:
        return bool(self.tried) and "promise" not in self.tried[self.current]

    @property
    def leader(self) -> int | None:
        """Of those whose warmup is over."""
        judged = [index for index, start in enumerate(self.tried) if start.get("promise") is not None]
        return max(judged, key=lambda index: self.tried[index]["promise"], default=None)

    def begin_first(self, settings: Settings, limbs: Limbs) -> None:
        hyper = settings.hyper
        self.stretch = round(min(max(1.0, limbs.slowness), hyper.horizon_stretch), 2)
        self.balances, self.crawl = limbs.earn_by_balancing, limbs.crawl
        # A servo turns noise into far more motion than a motor does.
        self.begin_another(settings, int(hyper.quiet_servos and limbs.are_servos and hyper.starts > 1))

    def begin_another(self, settings: Settings, first_level: int = 0) -> None:
        """It tries less noise for as long as that helps, and then other seeds."""
        level, seed, leader = first_level, settings.seed, self.leader
        if leader is not None:
            level = self.tried[leader]["level"]
            level += level == max(start["level"] for start in self.tried) < _LOWEST_LEVEL
            seed = self._next_seed(settings)
        self._begin(settings, level, seed)
        if settings.warmups[0] == 1:
            self.tried[0]["promise"] = None  # there is no room for a warmup

    def _next_seed(self, settings: Settings) -> int:
        """Each env of a run takes the seed after the last one's, so these must not be neighbours."""
        return int(np.random.SeedSequence([settings.seed, len(self.tried)]).generate_state(1)[0] >> 1)

    def _begin(self, settings: Settings, level: int, seed: int) -> None:
        self.current = len(self.tried)
        noise = round(settings.hyper.log_std_init - level * settings.hyper.noise_step, 9)
        self.tried.append({"seed": seed, "level": level, "log_std_init": noise})

    def note_rollout(self, earned: list[float], terminations: int, steps: int, own_steps: int) -> None:
        share = min(1.0, steps / min(own_steps, _RECENT_STEPS))
        self.recent_pay += share * (sum(earned) / steps - self.recent_pay)
        self.recent_ends += share * (terminations / steps - self.recent_ends)
        if self.is_warming_up:
            self.earnings.append(earned)
            self.terminations.append(terminations)

    def is_stuck(self, own_steps: int, patience: int) -> bool:
        """One that still falls is still learning, and so is a biped. Each retry gets twice as long as the last."""
        is_due = self.crawl is not None and not self.balances and 0 < patience * 2**self.retries <= own_steps
        return is_due and self.recent_pay < (self.crawl or 0) and _HORIZON * self.recent_ends < 1

    def is_drowned(self, own_steps: int, patience: int, log_std: float) -> bool:
        """Noise that throws a body about hides what helps. It then grows, where that of a run that learns falls."""
        start, is_due = self.tried[self.current], not self.balances and patience / 3 <= own_steps < patience
        is_thrown = (start["promise"] or 0) > (self.crawl or math.inf) and start["level"] < _LOWEST_LEVEL
        return bool(is_due and is_thrown and log_std > start["log_std_init"] + _LEAST_GROWTH)

    def retry(self, settings: Settings, *, is_stuck: bool) -> None:
        """Standing still is a local optimum. More noise, or else a longer horizon, may get past it."""
        level = self.tried[self.current]["level"]
        self._begin(settings, max(0, level - 1) if is_stuck else level + 1, self._next_seed(settings))
        self.was_drowned = not is_stuck
        if is_stuck:
            self.retries, self.stretch = self.retries + 1, max(self.stretch, settings.hyper.horizon_stretch)
        for start in self.tried:
            start["promise"] = None

    def end_warmup(self, n_steps: int) -> None:
        start, half = self.tried[self.current], len(self.earnings) // 2
        rates = np.array(self.earnings[half:]) / n_steps
        # With the least noise a robot merely stands, and that beats any start that still falls.
        is_timid = start["level"] == _LOWEST_LEVEL and not is_earning(rates)
        less_noise = self.tried[0]["log_std_init"] - start["log_std_init"]
        start["promise"] = None if is_timid else promise(rates, sum(self.terminations[half:]), n_steps, less_noise)
        self.was_steady = _HORIZON * sum(self.terminations[half:]) < rates.size * n_steps
        self.earnings, self.terminations = [], []

    def needs_another(self, settings: Settings) -> bool:
        """After a warmup. Without `try_all_starts`, further ones only look for noise with which it can stay up."""
        will_do = not settings.hyper.try_all_starts and (self.was_steady or self.balances)
        return len(self.tried) < settings.warmups[0] and not will_do

    def settings_of_current(self, settings: Settings) -> Settings:
        if not self.tried:
            return settings
        start, hyper = self.tried[self.current], settings.hyper
        ppo = hyper.recorded() | {name: getattr(hyper, name) ** (1 / self.stretch) for name in ("gamma", "gae_lambda")}
        ppo["log_std_init"] = start["log_std_init"]
        # The entropy bonus would only push the noise back up.
        ppo["ent_coef"] *= math.exp(start["log_std_init"] - hyper.log_std_init) * (0.25 if self.was_drowned else 1)
        if self.balances:
            # The whole bonus keeps it too noisy to stay up, and a charge for its many falls drowns the pay for that.
            ppo["ent_coef"] *= hyper.balancing_entropy
            ppo["termination_cost"] *= hyper.balancing_cost
        return replace(settings, seed=start["seed"], seeds=1, ppo=ppo, scale_lr=False)

    def summary(self, abandoned_steps: int) -> dict[str, Any] | None:
        if not self.tried:
            return None
        chosen = self.current if self.leader is None else self.leader
        return {"chosen": chosen, "abandoned_steps": abandoned_steps, "stretch": self.stretch, "tried": self.tried}


def is_earning(rates: Any) -> bool:
    return bool(rates.mean() > 2 * rates.std() / math.sqrt(rates.size))


def promise(rates: Any, terminations: int, n_steps: int, less_noise: float = 0.0) -> float:
    """From each stretch's reward for a step: their mean plus their spread, which is what there is to learn from.

    Noise costs reward at first and finds better gaits later, so less of it has to be clearly better.
    """
    hope = float(rates.mean() + rates.std() * math.sqrt(n_steps / _STRETCH))
    lasting = 1 / (1 + _HORIZON * terminations / (rates.size * n_steps))
    return hope * lasting * math.exp(-less_noise / 2) if hope > 0 else hope
