"""Playing whole episodes in an env, and measuring where the body went."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import mujoco

from sweeprun.task.body import Body
from sweeprun.task.guard import simulation_of

# The same starts for every robot and seed, so that their evaluations differ only by the policy.
EVALUATION_SEED = 2**32
# An env with no time limit must not be played for ever.
MAX_EPISODE_STEPS = 100_000
_MEMORY_WARNINGS = [int(mujoco.mjtWarning.mjWARN_CONTACTFULL), int(mujoco.mjtWarning.mjWARN_CNSTRFULL)]
DROPPED_CONTACTS = 'MuJoCo ran out of memory and dropped contacts. Raise <size memory="..."/>.'

Policy = Callable[[Any], Any]


@dataclass
class Episode:
    score: float = 0.0
    steps: int = 0
    ended: bool = False  # by the env, and not by our own cap
    terminated: bool = False
    unstable: bool = False
    dropped_contacts: bool = False  # for want of memory
    distance: float | None = None  # along x, in metres
    rise: float = 0.0  # of the centre of mass, above its start
    reward_parts: dict[str, float] = field(default_factory=lambda: defaultdict(float))


class Player:
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env = env
        self.body: Body | None = None
        self._seed: int | None = EVALUATION_SEED

    @property
    def control_step(self) -> float | None:
        step = getattr(self.env.unwrapped, "dt", None)
        return float(step) if isinstance(step, float) else None

    def play(
        self, policy: Policy, max_steps: int = MAX_EPISODE_STEPS, each_step: Callable[[], None] | None = None
    ) -> Episode:
        observation, _ = self.env.reset(seed=self._seed)
        self._seed = None
        model, data = simulation_of(self.env) or (None, None)
        if model is not None and (self.body is None or self.body.model is not model):
            self.body = Body(model)
        episode, body = Episode(), self.body
        start = place = body.centre(data) if body else None
        while not episode.ended and episode.steps < max_steps:
            observation, reward, terminated, truncated, info = self.env.step(policy(observation))
            episode.score += float(reward)
            episode.steps += 1
            episode.terminated, episode.ended = bool(terminated), bool(terminated or truncated)
            episode.unstable = "unstable" in info
            for name, value in info.items():
                if str(name).startswith("reward_") and hasattr(value, "__float__") and not hasattr(value, "__len__"):
                    episode.reward_parts[name.removeprefix("reward_")] += float(value)
            if body and start is not None and not episode.unstable:
                if episode.ended:
                    mujoco.mj_kinematics(model, data)
                place = body.centre(data)
                episode.rise = max(episode.rise, float(place[2] - start[2]))
            if each_step:
                each_step()
        episode.dropped_contacts = data is not None and bool(data.warning.number[_MEMORY_WARNINGS].any())
        if start is not None and place is not None:
            episode.distance = float(place[0] - start[0])
        return episode

    def trained_exploit_warning(self, episodes: list[Episode]) -> str | None:
        return self.exploit_warning(episodes, "The trained policy throws", lengths_per_second=20)

    def exploit_warning(self, episodes: list[Episode], actor: str, lengths_per_second: float) -> str | None:
        """Says so if the body went higher or faster than one of its size plausibly can."""
        if self.body is None or not episodes:
            return None
        length, advice = self.body.length, "a likely simulator exploit. Check its masses, gears and timestep."
        rise = max(episode.rise for episode in episodes)
        if rise > 3 * length and self.body.model.opt.gravity[2] < 0:
            return f"{actor} this {length:.2g} m body {rise:.3g} m high: {advice}"
        for episode in episodes:
            distance, seconds = abs(episode.distance or 0), episode.steps * (self.control_step or 0)
            if seconds and distance > length * max(20, lengths_per_second * seconds):
                return f"{actor} this {length:.2g} m body {distance:.0f} m in {seconds:.3g} s: {advice}"
        return None
