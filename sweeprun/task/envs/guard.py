"""Catching physics that blows up.

MuJoCo silently puts an unstable simulation back at its start, and an env would pay that jump as speed.
"""

import math
from typing import Any, SupportsFloat

import gymnasium
import mujoco
import numpy as np

from sweeprun.errors import InvalidRobot

# The counters for a bad qpos, qvel and qacc.
BLOW_UP_WARNINGS = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)
# MuJoCo's own limit, as a sum of squares. It only checks at the start of the next step: one step late.
MAX_SQUARED_STATE = float(mujoco.mjMAXVAL) ** 2


def simulation_of(env: gymnasium.Env[Any, Any]) -> tuple[mujoco.MjModel, mujoco.MjData] | None:
    model, data = (getattr(env.unwrapped, name, None) for name in ("model", "data"))
    return (model, data) if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData) else None


class InstabilityGuard(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Ends the episode on the step that blows up, pays nothing for it, and counts it.

    It pays what counts as a score: the reward less a built-in task's `shaping`, which only the learner gets.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.is_draft = False  # it runs on cheaper physics than the file's, so its episodes do not count
        self.episodes = 0
        self.unstable_steps = self.unstable_draft_steps = 0
        self.earned, self.terminations = 0.0, 0  # since `take_earnings`
        self.shaping = 0.0  # of the last step
        self._is_compiled = hasattr(env.unwrapped, "compiled")
        self._last_observation: Any = None
        space = env.observation_space
        self._observed = math.prod(space.shape) if isinstance(space, gymnasium.spaces.Box) else None
        self._watched: tuple[Any, Any, Any] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self._last_observation, info = self.env.reset(seed=seed, options=options)
        self._require_size(self._last_observation)
        # Looked up each time: an env may build a new simulation for each episode.
        if simulation := simulation_of(self.env):
            data = simulation[1]
            self._watched = data.warning.number[BLOW_UP_WARNINGS], data.qpos, data.qvel
            self._watched[0][:] = 0
        return self._last_observation, info

    def _require_size(self, observation: Any) -> None:
        """Or numpy would spread a single number over the whole observation."""
        if self._observed is not None and (size := np.size(observation)) != self._observed:
            raise InvalidRobot(
                f"its env declares an observation of {self._observed} numbers and returns {size}. "
                "Work observation_space out from the model."
            )

    def _blew_up(self) -> bool:
        if self._watched is None:
            return False
        counters, qpos, qvel = self._watched
        size = qpos.dot(qpos) + qvel.dot(qvel)
        return any(counters.tolist()) or math.isnan(size) or size > MAX_SQUARED_STATE

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not self._is_compiled:
            self._require_size(observation)
        if self._blew_up():
            self.count(0, 1)
            observation, reward, terminated, info = self._last_observation, 0.0, True, {"unstable": True}
        self._last_observation = observation
        self.count(bool(terminated or truncated), 0)
        if self._is_compiled:
            self.shaping = info.get("shaping", 0.0)
            reward = float(reward) - self.shaping
        self.earned += float(reward)
        self.terminations += bool(terminated and not truncated)
        return observation, reward, terminated, truncated, {**info, "draft": True} if self.is_draft else info

    def count(self, episodes: int, unstable_steps: int) -> None:
        if self.is_draft:
            self.unstable_draft_steps += unstable_steps
        else:
            self.episodes, self.unstable_steps = self.episodes + episodes, self.unstable_steps + unstable_steps

    def take_earnings(self) -> tuple[float, int]:
        taken, self.earned, self.terminations = (self.earned, self.terminations), 0.0, 0
        return taken
