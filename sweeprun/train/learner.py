"""A run's phases, and the model that it is training now: begun, resumed, or changed for another start."""

import warnings
from dataclasses import asdict
from enum import Enum, auto
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.logger import Logger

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

# The noise is left to PPO for this share of the steps.
_BEFORE_ANNEALING = 0.5


class Phase(Enum):
    STARTS = auto()  # one of several starts has its audition
    TRAINING = auto()
    ANNEALING = auto()  # the noise is lowered, so that training ends as evaluation is


class Learner:
    model: Engine
    own_settings: Settings  # of the current start

    def __init__(self, settings: Settings, xml: Path, folder: RunFolder, target: int) -> None:
        self._settings, self._xml, self._folder = settings, xml, folder
        saved = checkpoint.load_furthest(folder, target)
        self.history = History(**saved["history"]) if saved else History()
        self._leader: dict[str, Any] | None = saved.get("leader") if saved else None  # set aside during an audition
        self._writer = HistoryWriter(self.history, folder.tensorboard if settings.tensorboard else None)
        like = None
        if not saved and settings.hyper.starts > 1:
            like = make_env(settings.env, xml, settings.kwargs_in(folder))
            limbs = runtime_of(settings.env).limbs(like.unwrapped)
            # A servo turns noise into far more motion than a motor does.
            needs_less = settings.hyper.log_std_init == 0 and limbs.are_servos
            self.history.starts.begin_another(settings, int(needs_less))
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
        if saved:
            checkpoint.restore(self.model, saved)
        elif self._settings.init_from:
            # A parent whose noise was lowered towards its end has too little left to learn with.
            own_noise = self._settings.hyper.final_noise is not None or bool(self.history.starts.tried)
            if misfit := start_from_parent(self.model, self._folder, own_noise=own_noise):
                notices.append(f"It started from scratch and not from init_from, because {misfit}.")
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
        return (self.model.num_timesteps / self.own_settings.steps - _BEFORE_ANNEALING) / (1 - _BEFORE_ANNEALING)

    @property
    def phase(self) -> Phase:
        if self.history.starts.is_auditioning:
            return Phase.STARTS
        return Phase.ANNEALING if self._annealed > 0 else Phase.TRAINING

    @property
    def phase_is_over(self) -> bool:
        """Whether it must `move_on` before the next rollout."""
        return self.phase is Phase.STARTS and self.model.num_timesteps >= self._settings.auditions[1]

    def before_rollout(self) -> None:
        hyper = self.own_settings.hyper
        if self.phase is Phase.ANNEALING and hyper.final_noise is not None:
            lower_noise(self.model, hyper.log_std_init, hyper.final_noise, self._annealed)

    def after_rollout(self) -> None:
        if self.phase is Phase.STARTS:
            earned, terminations = zip(*(monitor.env.take_earnings() for monitor in self.model.monitors), strict=True)
            self.history.starts.earnings.append(list(earned))
            self.history.starts.terminations.append(sum(terminations))
        # The update draws nothing from torch, but gSDE draws the next rollout's noise before we hear of its start.
        self._torch_random = torch.get_rng_state()

    def capture(self) -> dict[str, Any]:
        state = checkpoint.capture(self.model, self._torch_random, exact=self._is_exact)
        return {**state, "steps": self.steps, "history": asdict(self.history), "leader": self._leader}

    def move_on(self) -> None:
        """After an audition: to the next start, or else to the best for good."""
        history, starts = self.history, self.history.starts
        starts.end_audition(self._settings.hyper.n_steps)
        print(f"Start {starts.current} has had its audition: {starts.tried[-1]}")
        if starts.leader == starts.current:
            self._leader = checkpoint.capture(self.model, self._torch_random, exact=self._is_exact)
            prefix, row = "rollout/" if history.leading_scores is None else "starts/", history.rows[-1]
            own = {name: name.replace("rollout/", prefix) for name in SCORES}
            history.leading_scores = {name: row[column] for name, column in own.items() if column in row}
        if len(starts.tried) < self._settings.auditions[0]:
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
