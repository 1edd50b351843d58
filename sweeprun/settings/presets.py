"""Named defaults for the learner, as frozen values. `--ppo` and `--n-envs` override them."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType as Frozen
from typing import Any, NamedTuple

from sweeprun.settings.hyperparameters import Hyperparameters, read_hyperparameters

# A setting, and the one that fits the preset's value of it to the body. Another value is taken as it is.
_FITTED_BY = {
    **dict.fromkeys(("gamma", "gae_lambda"), "horizon_stretch"),
    "log_std_init": "quiet_servos",
    "termination_cost": "balancing_cost",
}


class Preset(NamedTuple):
    n_envs: int
    rollout: int  # the steps between updates, over all envs
    ppo: Mapping[str, Any]

    def resolve(self, given: Mapping[str, Any], n_envs: int) -> Hyperparameters:
        usual = Hyperparameters(n_steps=max(1, self.rollout // n_envs), **read_hyperparameters(self.ppo))
        unfitted = [fit for name, fit in _FITTED_BY.items() if name in given and given[name] != getattr(usual, name)]
        return replace(usual, **{fit: getattr(Hyperparameters, fit) for fit in unfitted} | dict(given))


# Many small updates learn a gait soonest. With several envs, one that is stuck fills only a part of each rollout.
_FOR_GAITS = {
    "learning_rate": 8e-4,
    "batch_size": 128,
    "n_epochs": 5,
    "gamma": 0.965,
    "gae_lambda": 0.84,
    "ent_coef": 0.014,
    "net_arch": Frozen({"pi": (128, 64), "vf": (64, 64)}),
    "termination_cost": 250.0,
    "saturation_cost": 0.03,
    "starts": 3,
    "quiet_servos": True,
    "horizon_stretch": 2.0,
    "balancing_entropy": 0.3,
    "balancing_cost": 0.0,
}
# In both the learning rate ends at zero, so that the score does not hang on the last update.
_TUNED = {"lr_schedule": "linear", "final_noise": 0.35}
_SWIFT = {
    "n_epochs": 8,
    "termination_cost": 75.0,
    "patience": 70_000,
    "cooling": 100_000,
    "ending": 0.25,
    "final_noise": 0.25,
    "trial_share": 0.0,
    "try_all_starts": False,
    "mirror": True,
    "draft": True,
}
PRESETS = Frozen(
    {
        "sb3": Preset(1, 2048, Frozen({})),
        "tuned": Preset(8, 512, Frozen(_FOR_GAITS | _TUNED)),
        "swift": Preset(8, 512, Frozen(_FOR_GAITS | _SWIFT)),
        # Its noise stays up for longer. Half way to a goal, such as getting up, there is often a pose that pays well.
        "bold": Preset(8, 512, Frozen(_FOR_GAITS | _SWIFT | {"ent_coef": 0.04})),
    }
)
