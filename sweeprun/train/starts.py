"""Several short starts that differ in noise and seed, of which the most promising carries on."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sweeprun.settings import Settings

# An episode that ends early forgoes about this many steps' reward.
_HORIZON = 250
# Spreads are those of stretches of this many steps, whatever the rollout's length.
_STRETCH = 64
_LOWEST_LEVEL = 2  # in steps of `noise_step`
_BONUS_FOR_BALANCING = 0.3  # of the entropy bonus, all of which would keep it too noisy to stay up


@dataclass
class Starts:
    """Part of a run's checkpoint."""

    # Each one's seed, level and log_std_init, and after its audition its promise.
    tried: list[dict[str, Any]] = field(default_factory=list)
    current: int = 0
    earnings: list[list[float]] = field(default_factory=list)  # of the start that auditions, by rollout and env
    terminations: list[int] = field(default_factory=list)
    was_steady: bool = False  # the last to audition seldom fell
    stretch: float = 1.0  # of the horizon: a slow body that looks only a second ahead learns to stand still
    balances: bool = False  # and is paid for it

    @property
    def is_auditioning(self) -> bool:
        return bool(self.tried) and "promise" not in self.tried[self.current]

    @property
    def leader(self) -> int | None:
        """Of those whose audition is over."""
        judged = [index for index, start in enumerate(self.tried) if start.get("promise") is not None]
        return max(judged, key=lambda index: self.tried[index]["promise"], default=None)

    def begin_another(self, settings: Settings, first_level: int = 0) -> None:
        """It tries less noise for as long as that helps, and then other seeds."""
        level, seed, leader = first_level, settings.seed, self.leader
        if leader is not None:
            level = self.tried[leader]["level"]
            level += level == max(start["level"] for start in self.tried) < _LOWEST_LEVEL
            # Each env of a run takes the seed after the last one's, so these must not be neighbours.
            seed = int(np.random.SeedSequence([settings.seed, len(self.tried)]).generate_state(1)[0] >> 1)
        self.current = len(self.tried)
        noise = round(settings.hyper.log_std_init - level * settings.hyper.noise_step, 9)
        self.tried.append({"seed": seed, "level": level, "log_std_init": noise})
        if settings.auditions[0] == 1:
            self.tried[0]["promise"] = None  # there is no room for an audition

    def end_audition(self, n_steps: int) -> None:
        start, half = self.tried[self.current], len(self.earnings) // 2
        rates = np.array(self.earnings[half:]) / n_steps
        # With the least noise a robot merely stands, and that beats any start that still falls.
        is_timid = start["level"] == _LOWEST_LEVEL and not is_earning(rates)
        less_noise = self.tried[0]["log_std_init"] - start["log_std_init"]
        start["promise"] = None if is_timid else promise(rates, sum(self.terminations[half:]), n_steps, less_noise)
        self.was_steady = _HORIZON * sum(self.terminations[half:]) < rates.size * n_steps
        self.earnings, self.terminations = [], []

    def settings_of_current(self, settings: Settings) -> Settings:
        """Its schedules run over the steps that it gets if it is chosen."""
        if not self.tried:
            return replace(settings, steps=settings.steps - settings.steps_before, steps_before=0)
        start, (count, audition) = self.tried[self.current], settings.auditions
        # The entropy bonus would only push the noise back up.
        bonus = settings.hyper.ent_coef * math.exp(start["log_std_init"] - settings.hyper.log_std_init)
        ppo = {**settings.ppo, "log_std_init": start["log_std_init"], "ent_coef": bonus}
        if self.balances:
            # It falls all the time at first. A charge for that drowns the pay that shows it how not to.
            ppo = {"termination_cost": 0.0, **ppo, "ent_coef": _BONUS_FOR_BALANCING * bonus}
        ppo |= {name: getattr(settings.hyper, name) ** (1 / self.stretch) for name in ("gamma", "gae_lambda")}
        steps = max(1, settings.steps - settings.steps_before - (count - 1) * audition)
        return replace(settings, seed=start["seed"], seeds=1, ppo=ppo, steps=steps, steps_before=0)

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
