"""Named defaults for the learner, as frozen values. `--ppo` and `--n-envs` override them."""

from collections.abc import Mapping
from types import MappingProxyType as Frozen
from typing import Any, NamedTuple


class Preset(NamedTuple):
    n_envs: int
    rollout: int  # the steps between updates, over all envs
    ppo: Mapping[str, Any]


_PRESETS = {
    "sb3": Preset(1, 2048, Frozen({})),
    # Many small updates learn a gait soonest. With several envs, one that is stuck fills only
    # a part of each rollout. The learning rate falls to zero, so that the score does not hang on the last update.
    "tuned": Preset(
        n_envs=8,
        rollout=512,
        ppo=Frozen(
            {
                "learning_rate": 8e-4,
                "lr_schedule": "linear",
                "batch_size": 128,
                "n_epochs": 5,
                "gamma": 0.965,
                "gae_lambda": 0.84,
                "ent_coef": 0.014,
                "net_arch": Frozen({"pi": (128, 64), "vf": (64, 64)}),
                "log_std_init": 0.0,
                "starts": 3,
                "horizon_stretch": 2.0,
                "final_noise": 0.35,
                "termination_cost": 250.0,
                "saturation_cost": 0.03,
            }
        ),
    ),
    "swift": Preset(
        n_envs=8,
        rollout=512,
        ppo=Frozen(
            {
                "learning_rate": 8e-4,
                "batch_size": 128,
                "n_epochs": 5,
                "gamma": 0.965,
                "gae_lambda": 0.84,
                "ent_coef": 0.014,
                "net_arch": Frozen({"pi": (128, 64), "vf": (64, 64)}),
                "starts": 3,
                "horizon_stretch": 2.0,
                "final_noise": 0.25,
                "termination_cost": 250.0,
                "saturation_cost": 0.03,
                "ending": 0.25,
                "cooling": 100_000,
                "mirror": True,
                "draft": True,
            }
        ),
    ),
}
PRESETS = Frozen(_PRESETS)
