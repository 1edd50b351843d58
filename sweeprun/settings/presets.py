"""Named defaults for PPO's settings. `--ppo` overrides any of them."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "sb3": {},
    "tuned": {
        "learning_rate": 1e-3,
        "lr_schedule": "linear",
        "n_steps": 1024,
        "batch_size": 128,
        "gamma": 0.97,
        "gae_lambda": 0.9,
        "log_std_init": -1.0,
    },
}
