"""A run's phases, and the model that it is training now: begun, resumed, or changed for another start."""

import copy
import math
import warnings
from dataclasses import asdict
from enum import Enum, auto
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.logger import Logger

from sweeprun.flags import FROM_SCRATCH
from sweeprun.settings import Settings
from sweeprun.store.layout import RunFolder
from sweeprun.store.progress import SCORES
from sweeprun.task.envs.state import AnyEnv, why_not_capturable
from sweeprun.task.make import make_env, runtime_of
from sweeprun.train import checkpoint
from sweeprun.train.adjustments import lower_noise
from sweeprun.train.build import build_model, start_from_parent
from sweeprun.train.engine import Engine
from sweeprun.train.history import History, HistoryWriter
from sweeprun.train.shortcuts import Shortcuts
from sweeprun.train.thawing import thaw

# The noise is left to PPO for this share of the steps.
_BEFORE_ANNEALING = 0.5
_FEWEST_SCORED_STEPS = 16_384
_THAWING_AT = (6, 1)  # rollouts before the end, so that it still learns and is scored as it is left


class Phase(Enum):
    STARTS = auto()  # one of several starts has its audition
    TRAINING = auto()
    ANNEALING = auto()  # the noise is lowered, so that training ends as evaluation is


class Learner:
    model: Engine
    own_settings: Settings  # of the current start

    def __init__(self, settings: Settings, xml: Path, folder: RunFolder, target: int) -> None:
        self._settings, self._xml, self._folder = settings, xml, folder
        self._target, self._ending_at = target, target - settings.ending_of(target)
        # From here on, fresh episodes on the file's own physics give the score.
        self._scoring_at = target - max(_FEWEST_SCORED_STEPS, (target - self._ending_at) // 2)
        saved = checkpoint.load_furthest(folder, target, self._ending_at)
        self._before_ending: dict[str, Any] | None = saved.get("before_ending") if saved else None
        self.history = History(**saved["history"]) if saved else History(abandoned_steps=settings.steps_before)
        self._leader: dict[str, Any] | None = saved.get("leader") if saved else None  # set aside during an audition
        self._writer = HistoryWriter(self.history, folder.tensorboard if settings.tensorboard else None)
        like = None
        if not saved and (settings.hyper.starts > 1 or settings.hyper.horizon_stretch > 1):
            like = make_env(settings.env, xml, settings.kwargs_in(folder))
            limbs = runtime_of(settings.env).limbs(like.unwrapped)
            # A servo turns noise into far more motion than a motor does.
            needs_less = settings.hyper.log_std_init == 0 and limbs.are_servos and settings.hyper.starts > 1
            self.history.starts.begin_another(settings, int(needs_less))
            self.history.starts.balances = limbs.earn_by_balancing
            self.history.starts.stretch = round(min(max(1.0, limbs.slowness), settings.hyper.horizon_stretch), 2)
        self._build(saved, like)
        if saved:
            print(f"Resuming from step {saved['steps']:,}.")
            if not saved["under_way"] and saved["steps"] < target:
                self._note(checkpoint.RESTARTED_EPISODE)

    def _note(self, *notices: str) -> None:
        self.history.notices[:] = dict.fromkeys([*self.history.notices, *notices])

    def _build(self, saved: dict[str, Any] | None, like: AnyEnv | None) -> None:
        self.own_settings, notices = self.history.starts.settings_of_current(self._settings), list[str]()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")  # the plan has said so
            self.model = build_model(self.own_settings, self._xml, notices, like, self._folder)
        self._env = self.model.monitors[0]
        self._is_exact = self._settings.task.is_built_in and not why_not_capturable(self._env.unwrapped.model)
        runtime, misfit = runtime_of(self._settings.env), None
        self._shortcuts = Shortcuts(self.history.course, self._settings.hyper, runtime, self.model)
        if saved:
            checkpoint.restore(self.model, saved)
        elif self._settings.init_from:
            # A parent whose noise was lowered towards its end has too little left to learn with.
            own_noise = self._settings.hyper.final_noise is not None or bool(self.history.starts.tried)
            if misfit := start_from_parent(self.model, self._folder, own_noise=own_noise):
                notices.append(f"{FROM_SCRATCH}, because {misfit}.")
        if not saved:
            self._shortcuts.begin(is_trained=bool(self._settings.init_from) and not misfit)
        self._note(*notices)
        self._torch_random = torch.get_rng_state()
        self.model.set_logger(Logger(None, [self._writer]))
        for name, value in (saved["unlogged"] if saved else {}).items():
            self.model.logger.record(name, value)

    @property
    def steps(self) -> int:
        """Of all starts."""
        return self.model.num_timesteps + self.history.abandoned_steps

    def raise_reward_failure(self) -> None:
        """Compiled code cannot raise it."""
        if self._settings.reward:
            self._env.unwrapped.own_reward.raise_failure()

    @property
    def _annealed(self) -> float:
        """How far through that phase it is. Negative before it."""
        if self._settings.hyper.ending:
            return (self.steps - self._ending_at + self._settings.rollout / 2) / max(1, self._target - self._ending_at)
        return (self.model.num_timesteps / self.own_settings.steps - _BEFORE_ANNEALING) / (1 - _BEFORE_ANNEALING)

    @property
    def phase(self) -> Phase:
        if self.history.course.ending_from is not None:
            return Phase.ANNEALING
        if self.history.starts.is_auditioning:
            return Phase.STARTS
        return Phase.ANNEALING if self._annealed > 0 and not self._settings.hyper.ending else Phase.TRAINING

    @property
    def phase_is_over(self) -> bool:
        """Whether it must `move_on` before the next rollout."""
        return self._must_end or (
            self.phase is Phase.STARTS and self.model.num_timesteps >= self._settings.auditions[1]
        )

    @property
    def _must_end(self) -> bool:
        return self.steps >= self._ending_at and self.history.course.ending_from is None

    def before_rollout(self) -> None:
        hyper = self.own_settings.hyper
        if self.phase is Phase.ANNEALING and hyper.final_noise is not None:
            lower_noise(self.model, hyper.log_std_init, hyper.final_noise, self._annealed)
        if hyper.ending or hyper.cooling:
            rate = hyper.learning_rate / math.sqrt(1 + self.steps / (hyper.cooling or math.inf))
            self.model.set_learning_rate(rate * (1 - self._annealed if self._before_ending else 1))
        course = self.history.course
        if self._before_ending and course.episodes_before_scoring is None and self.steps >= self._scoring_at:
            course.episodes_before_scoring = self._episodes
            self._shortcuts.leave_draft(self.steps)
        elif self.phase is not Phase.STARTS:
            self._shortcuts.review(self.steps)
        rollouts_left = math.ceil((self._target - self.steps) / self._settings.rollout)
        if self._before_ending and rollouts_left in _THAWING_AT and self._settings.task.is_built_in:
            env = make_env(self._settings.env, self._xml, self._settings.kwargs_in(self._folder), like=self._env)
            if gain := thaw(self.model, env):
                print(f"It stood still without its noise, so its feedback was made {gain:g} times as strong.")

    def after_rollout(self) -> None:
        earned, terminations = zip(*(monitor.env.take_earnings() for monitor in self.model.monitors), strict=True)
        self._shortcuts.after_rollout(earned)
        if self.history.course.episodes_before_scoring is not None:
            self._forget_earlier_episodes()
        if self.phase is Phase.STARTS:
            self.history.starts.earnings.append(list(earned))
            self.history.starts.terminations.append(sum(terminations))
        # The update draws nothing from torch, but gSDE draws the next rollout's noise before we hear of its start.
        self._torch_random = torch.get_rng_state()

    @property
    def _episodes(self) -> int:
        return sum(monitor.env.episodes for monitor in self.model.monitors)

    def _forget_earlier_episodes(self) -> None:
        """So that the score is that of the ending, however few episodes the draft has left from before it."""
        since, window = self._episodes - (self.history.course.episodes_before_scoring or 0), self.model.ep_info_buffer
        while window and self.model.n_envs <= since < len(window):
            window.popleft()

    def capture(self) -> dict[str, Any]:
        state = checkpoint.capture(self.model, self._torch_random, exact=self._is_exact)
        state |= {"steps": self.steps, "history": asdict(self.history), "leader": self._leader}
        return state | ({"before_ending": self._before_ending, "ends_at": self._target} if self._before_ending else {})

    def _begin_ending(self) -> None:
        self._before_ending = copy.deepcopy(self.capture())
        self.take_up_leader()
        self.history.course.ending_from = self.steps

    def move_on(self) -> None:
        """After an audition: to the next start, or else to the best for good. After training: to the ending."""
        if self._must_end:
            self._begin_ending()
            return
        history, starts = self.history, self.history.starts
        starts.end_audition(self._settings.hyper.n_steps)
        print(f"Start {starts.current} has had its audition: {starts.tried[-1]}")
        if starts.leader == starts.current:
            self._leader = checkpoint.capture(self.model, self._torch_random, exact=self._is_exact)
            prefix, row = "rollout/" if history.leading_scores is None else "starts/", history.rows[-1]
            own = {name: name.replace("rollout/", prefix) for name in SCORES}
            history.leading_scores = {name: row[column] for name, column in own.items() if column in row}
        # Under a preset with an ending, further starts only look for noise with which it can stay up.
        is_settled = self._settings.hyper.ending and (starts.was_steady or starts.balances)
        if len(starts.tried) < self._settings.auditions[0] and not is_settled:
            history.abandoned_steps = self.steps
            starts.begin_another(self._settings)
            self._build(None, self._env)
        else:
            self.take_up_leader()

    def take_up_leader(self) -> None:
        """Also for a run that a rung stops during its auditions."""
        history, steps = self.history, self.steps
        if self._leader and history.starts.leader is not None:
            history.starts.current = history.starts.leader
            self._build(self._leader, self._env)
            history.abandoned_steps, history.leading_scores, self._leader = steps - self.model.num_timesteps, None, None
