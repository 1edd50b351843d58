"""A finished run's policy, for the user's own process."""

import pickle
from pathlib import Path
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from sweeprun.errors import SweeprunError
from sweeprun.store.jobs import TrainingJob
from sweeprun.store.layout import RunFolder


def do_without_dynamo() -> None:
    """For sweeprun's own processes. These methods spend seconds importing torch's compiler, only to switch it off."""
    for name in ("add_param_group", "state_dict", "load_state_dict"):
        method = getattr(torch.optim.Optimizer, name)
        setattr(torch.optim.Optimizer, name, getattr(method, "__wrapped__", method))


class TrainedPolicy:
    """Maps an env's raw observation to an action. Its files are pickles: load only runs that you trust."""

    def __init__(self, run_dir: Path) -> None:
        folder = RunFolder(run_dir)
        if not folder.model.is_file():
            raise SweeprunError(f"{folder.model} is missing. Launch the run again to restore it.")
        # With a seed it would seed the global generators, which a search loop is probably drawing its mutations from.
        with torch.random.fork_rng(devices=[]):
            self.model = PPO.load(folder.model, device="cpu", seed=None)
        normalized = TrainingJob.read(folder).settings["normalize"]
        self.normalizer: VecNormalize | None = pickle.loads(folder.vecnormalize.read_bytes()) if normalized else None

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]:
        """As SB3's `predict`, so that `evaluate_policy` takes it."""
        if self.normalizer is not None:
            observation = self.normalizer.normalize_obs(observation)
        return self.model.predict(observation, state, episode_start, deterministic)

    def __call__(self, observation: Any) -> Any:
        return self.predict(observation)[0]
