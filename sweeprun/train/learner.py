"""PPO's loop, which follows the schedule, calls the callbacks, and can be resumed before any rollout."""

import copy
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from stable_baselines3.common.logger import Logger

from sweeprun.flags import FROM_SCRATCH
from sweeprun.settings import Settings
from sweeprun.store.layout import RunFolder
from sweeprun.store.progress import SCORE, SCORES
from sweeprun.task.envs.state import AnyEnv, why_not_capturable
from sweeprun.task.make import make_env, runtime_of
from sweeprun.train import checkpoint
from sweeprun.train.build import build_model
from sweeprun.train.callbacks.base import Training
from sweeprun.train.callbacks.draft import Draft
from sweeprun.train.callbacks.mirror import Mirror
from sweeprun.train.callbacks.scoring import Scoring
from sweeprun.train.callbacks.thawing import Thawing
from sweeprun.train.history import History, HistoryWriter
from sweeprun.train.inheritance import start_from_parent
from sweeprun.train.schedule import Schedule

_REVIEW_EVERY = 6144  # steps


class Diverged(Exception):
    pass


class Learner:
    def __init__(self, settings: Settings, xml: Path, folder: RunFolder, target: int) -> None:
        self._settings, self._xml, self._folder = settings, xml, folder
        self._schedule, self._runtime = Schedule(settings, target), runtime_of(settings.env)
        self._make_env = partial(make_env, settings.env, xml, settings.kwargs_in(folder))
        self._env: AnyEnv | None = None  # one whose set-up the next may use again
        self.first_step_at: float | None = None

        saved = checkpoint.load_furthest(folder, target, self._schedule.ending_at) or {}
        self._before_ending: dict[str, Any] | None = saved.get("before_ending")
        self._leader: dict[str, Any] | None = saved.get("leader")  # the best start so far, while another warms up
        self.history = History(**saved["history"]) if saved else History(abandoned_steps=settings.steps_before)
        tensorboard = folder.tensorboard if settings.tensorboard else None
        self._writer = HistoryWriter(self.history, settings.steps_before, tensorboard)
        if saved:
            print(f"Resuming from step {saved['steps']:,}.")
        elif settings.hyper.looks_at_the_body:
            self._env = self._make_env()
            self.history.starts.begin_first(settings, self._runtime.limbs(self._env.unwrapped))
        if not self._build(saved) and self.steps < target:
            self.history.note(checkpoint.RESTARTED_EPISODE)

    @property
    def steps(self) -> int:
        return self._training.steps

    def train(self, pause: Callable[[], None]) -> None:
        """`pause` is called before each rollout, where a checkpoint is whole, and may raise. Raises Diverged."""
        schedule, history, warmup = self._schedule, self.history, self._settings.warmups[1]
        while self._training.is_warming_up and self.steps < schedule.ending_at:
            if self.model.num_timesteps < warmup:
                self._iterate(pause)
            else:
                self._end_warmup()
        while self.steps < schedule.ending_at:
            self._retry_if_lost()
            self._iterate(pause)
        if self.steps < schedule.target and history.course.ending_from is None:
            self._before_ending = copy.deepcopy(self.capture())  # where a longer run goes on from
            self.take_up_leader()
            history.course.ending_from = self.steps
        while self.steps < schedule.target:
            self._iterate(pause)

    def _iterate(self, pause: Callable[[], None]) -> None:
        """One rollout and its update."""
        model, history, schedule = self.model, self.history, self._schedule
        model.begin_episodes()
        pause()
        # A start that warms up has the schedule that it would have if it were chosen after all the others.
        count, warmup = self._settings.warmups
        others = (count - len(history.starts.tried)) * warmup * self._training.is_warming_up
        now = self.steps, model.num_timesteps, history.abandoned_steps + others
        if (cap := schedule.noise_cap(*now)) and isinstance(model.action_space, Box):
            model.policy.log_std.detach().clamp_(max=self._first_log_std + math.log(cap))
        self._before_rollout()

        self.first_step_at, began = self.first_step_at or time.time(), time.monotonic()
        try:
            model.collect()
            self._after_rollout()
            history.rollout_s += (collected := time.monotonic()) - began
            model.dump_logs()
            model.update(schedule.learning_rate(*now))
            history.update_s += time.monotonic() - collected
        except ValueError as error:
            if "to satisfy the constraint" in str(error):  # how torch's distributions answer a NaN
                raise Diverged from None
            raise
        self._require_sound()

    def _before_rollout(self) -> None:
        course, steps = self.history.course, self.steps
        unreviewed = steps - max(course.reviewed_at, self._settings.steps_before)
        if steps >= self._schedule.scoring_at and course.episodes_before_scoring is None:
            for callback in self._callbacks:
                callback.on_scoring()
        elif unreviewed >= _REVIEW_EVERY and not self._training.is_warming_up:
            rates = np.array(course.earned) * len(course.earned) / unreviewed
            course.earned, course.reviewed_at = [], steps
            for callback in self._callbacks:
                callback.on_review(rates)
        for callback in self._callbacks:
            callback.before_rollout()

    def _after_rollout(self) -> None:
        course, starts = self.history.course, self.history.starts
        earned, terminations = zip(*(monitor.env.take_earnings() for monitor in self.model.monitors), strict=True)
        course.earned = np.add(course.earned or 0.0, earned).tolist()
        starts.note_rollout(list(earned), sum(terminations), self._settings.rollout, self.model.num_timesteps)
        for callback in self._callbacks:
            callback.after_rollout()

    def _require_sound(self) -> None:
        model = self.model
        numbers: list[Any] = [parameter.detach().numpy() for parameter in model.policy.parameters()]
        numbers += [self.history.rows[-1].get(SCORE, 0.0), *(stats.var for stats in model.running_stats().values())]
        with np.errstate(over="ignore", divide="ignore"):
            if isinstance(model.action_space, Box):
                numbers.append(np.log(np.exp(model.policy.log_std.detach().numpy())))
        if not all(np.isfinite(array).all() for array in numbers):
            raise Diverged

    def _end_warmup(self) -> None:
        history, starts = self.history, self.history.starts
        starts.end_warmup(self._settings.hyper.n_steps)
        print(f"Start {starts.current} has had its warmup: {starts.tried[-1]}")
        if starts.leader == starts.current:
            self._leader = checkpoint.capture(self.model, exact=self._is_exact)
            prefix, row = "rollout/" if history.leading_scores is None else "starts/", history.rows[-1]
            own = {name: name.replace("rollout/", prefix) for name in SCORES}
            history.leading_scores = {name: row[column] for name, column in own.items() if column in row}
        if starts.needs_another(self._settings):
            history.abandoned_steps = self.steps
            starts.begin_another(self._settings)
            self._build(None)
        else:
            self.take_up_leader()

    def _retry_if_lost(self) -> None:
        history, steps, so_far = self.history, self.steps, (self.model.num_timesteps, self._settings.hyper.patience)
        if history.starts.crawl is None:
            return
        is_stuck = history.starts.is_stuck(*so_far)
        if not (is_stuck or history.starts.is_drowned(*so_far, float(self.model.policy.log_std.detach().mean()))):
            return
        why = "It stays up but goes nowhere" if is_stuck else "Its noise drowns what it learns"
        print(f"{why}, so it begins again at step {steps:,}{'' if is_stuck else ', with less'}.")
        history.starts.retry(self._settings, is_stuck=is_stuck)
        history.abandoned_steps, history.course.rates = steps, []
        self._build(None)

    def take_up_leader(self) -> None:
        """Also for a run that stops during its warmups."""
        history, starts, steps = self.history, self.history.starts, self.steps
        if self._leader and starts.leader is not None and starts.leader != starts.current:
            starts.current = starts.leader
            self._build(self._leader)
        history.abandoned_steps, history.leading_scores, self._leader = steps - self.model.num_timesteps, None, None

    def _build(self, saved: dict[str, Any] | None) -> bool:
        """The current start's model and callbacks. Returns False if episodes that were under way are lost."""
        settings, notices = self.history.starts.settings_of_current(self._settings), list[str]()
        hyper, self._first_log_std = settings.hyper, settings.hyper.log_std_init
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")  # the plan has said so
            self.model = build_model(settings, self._xml, notices, self._env, self._folder)
        self.model.set_logger(Logger(None, [self._writer]))
        self._env = env = self.model.monitors[0]
        self._is_exact = settings.task.is_built_in and not why_not_capturable(env.unwrapped.model)
        spare_env = partial(self._make_env, like=self._env)
        self._training = Training(self.model, self.history, self._schedule, self._runtime, spare_env)
        wanted = {Mirror: hyper.mirror, Draft: hyper.draft, Scoring: True, Thawing: settings.task.is_built_in}
        self._callbacks = [callback(self._training) for callback, is_wanted in wanted.items() if is_wanted]
        self.history.note(*notices)
        if saved:
            return checkpoint.restore(self.model, saved)
        are_inherited = bool(settings.init_from) and self._inherit(settings)
        for callback in self._callbacks:
            callback.on_first_weights(are_inherited=are_inherited)
        return True

    def _inherit(self, settings: Settings) -> bool:
        misfit = start_from_parent(
            self.model,
            self._folder,
            # A parent whose noise was lowered towards its end has too little left to learn with.
            own_noise=settings.hyper.final_noise is not None or settings.hyper.starts > 1,
            will_learn=True,
            is_the_same_body=settings.steps_before > 0,
            notify=self.history.note,
        )
        if misfit:
            self.history.note(f"{FROM_SCRATCH}, because {misfit}.")
        else:
            for start in self.history.starts.tried:
                start["promise"] = None  # no warmup: another start would only throw away what this one has recovered
        return not misfit

    def capture(self) -> dict[str, Any]:
        state = checkpoint.capture(self.model, exact=self._is_exact)
        state |= {"steps": self.steps, "history": asdict(self.history), "leader": self._leader}
        return state | {"before_ending": self._before_ending, "ends_at": self._schedule.target}
