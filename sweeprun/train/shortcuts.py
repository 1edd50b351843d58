"""Two ways to learn sooner, each kept only for as long as the run's own earnings show that it helps.

With the *mirror*, what one side of the body learns, the other knows. On the *draft*, all envs but one run on cheaper
physics. That one shows whether what is learned there holds on the file's own.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sweeprun.settings.hyperparameters import Hyperparameters
from sweeprun.task.model.draft import draft_of, without_sensors
from sweeprun.task.model.mirror import NoMirror, Symmetry
from sweeprun.task.runtime import Runtime
from sweeprun.train.engine import Engine
from sweeprun.train.tying import tie_statistics, tie_weights

_REVIEW_EVERY, _BEFORE_A_DRAG = 6144, 100_000  # steps
_TOLERANCE, _MEMORY, _MOST_GAP = 0.1, 0.75, 2.5
_MOST_BLOW_UPS = 2
_REVIEWS_BEFORE_A_STALL = 16


def has_stalled(rates: list[float]) -> bool:
    """Whether the last half of a run gained nothing. A lopsided gait may then be the way on."""
    quarter, is_due = len(rates) // 4, len(rates) % _REVIEWS_BEFORE_A_STALL == 0
    return is_due and sum(rates[-quarter:]) <= sum(rates[quarter : 2 * quarter])


@dataclass
class Course:
    """Part of a run's checkpoint."""

    # For each shortcut that was asked for: the step at which it was left, None while it is in use, and why.
    left_at: dict[str, int | None] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    earned: list[float] = field(default_factory=list)  # by each env, since the last review
    blow_ups: int = 0
    reviewed_at: int = 0
    gap: float = 0.0  # between what the two kinds of physics have lately earned, in units of the envs' spread
    rates: list[float] = field(default_factory=list)  # the mean reward for a step, at each review with the mirror
    ending_from: int | None = None  # the step at which the ending began
    episodes_before_scoring: int | None = None  # set once only the file's own physics is left

    def uses(self, shortcut: str) -> bool:
        return self.left_at.get(shortcut, 0) is None

    def summary(self, steps: int) -> dict[str, Any] | None:
        used = {name: steps if step is None else step for name, step in self.left_at.items()}
        return {name: {"steps": used[name], "note": self.notes[name]} for name in used} or None


class Shortcuts:
    def __init__(self, course: Course, hyper: Hyperparameters, runtime: Runtime[Any], model: Engine) -> None:
        self._course, self._runtime, self._model = course, runtime, model
        env = model.monitors[0].unwrapped
        self._symmetry: Symmetry | None = None
        if hyper.mirror:
            try:
                self._symmetry = runtime.symmetry(env)
                self._take("mirror", "left and right are tied")
            except NoMirror as why:
                self._leave("mirror", 0, f"there is none: {why}")
        own = runtime.physics(env) if hyper.draft else None
        self._own, self._draft = own and without_sensors(own), own and draft_of(own)
        if self._draft and model.n_envs > 1:
            self._take("draft", self._draft.describe())
        elif hyper.draft:
            self._leave("draft", 0, "there is none that would save much")
        self._arrange()

    def _take(self, shortcut: str, note: str) -> None:
        self._course.left_at.setdefault(shortcut, None)
        self._course.notes.setdefault(shortcut, note)

    def _leave(self, shortcut: str, steps: int, note: str) -> None:
        self._course.left_at[shortcut], self._course.notes[shortcut] = steps, note

    def _arrange(self) -> None:
        self._model.tie_gradients(self._symmetry if self._course.uses("mirror") else None)
        if self._own:
            for index, monitor in enumerate(self._model.monitors):
                draft = self._draft if index > 0 and self._course.uses("draft") else None
                monitor.env.is_draft = draft is not None
                self._runtime.use_physics(monitor.unwrapped, draft or self._own)
            self._model.physics_changed()

    def begin(self, *, is_trained: bool) -> None:
        """For a model that is not resumed."""
        if self._symmetry and not tie_weights(self._model.policy, self._symmetry, is_trained=is_trained):
            self._leave("mirror", 0, "the policy that it started from has no mirror")
            self._arrange()

    def after_rollout(self, earned: Any) -> None:
        course, wrapper = self._course, self._model.get_vec_normalize_env()
        course.earned = np.add(course.earned or 0.0, earned).tolist()
        for monitor in self._model.monitors:
            course.blow_ups, monitor.env.unstable_draft_steps = course.blow_ups + monitor.env.unstable_draft_steps, 0
        if self._symmetry and wrapper and course.uses("mirror"):
            tie_statistics(wrapper, self._symmetry.observation)

    def review(self, steps: int) -> None:
        """Before a rollout."""
        course = self._course
        if course.uses("draft") and course.blow_ups > _MOST_BLOW_UPS:
            self.leave_draft(steps, "it blew up")
        if steps - course.reviewed_at < _REVIEW_EVERY:
            return
        rates = np.array(course.earned) * len(course.earned) / (steps - course.reviewed_at)
        course.earned, course.reviewed_at = [], steps
        if course.uses("mirror"):
            course.rates.append(float(rates.mean()))
            if has_stalled(course.rates):
                self._leave("mirror", steps, "left and right were tied, until learning stalled")
                self._arrange()
        if course.uses("draft"):
            self._review_draft(rates[0], rates[1:], steps)

    def _review_draft(self, own: float, drafts: Any, steps: int) -> None:
        course = self._course
        gap = (own - drafts.mean()) / (drafts.std() + _TOLERANCE * abs(drafts.mean()) + 1e-300)
        # One env's luck, such as a fall, seldom lasts for three reviews.
        course.gap = _MEMORY * course.gap + float(np.clip(gap, -_MOST_GAP, _MOST_GAP))
        # What is learned on a harsher draft holds on the file's own physics, so that is left only if it is a real drag.
        is_a_drag = course.gap > 2 * _MOST_GAP and steps >= _BEFORE_A_DRAG and drafts.mean() < own / 2
        if is_a_drag or course.gap < -2 * _MOST_GAP:
            self.leave_draft(steps, "it proved too unlike the file's own physics")

    def leave_draft(self, steps: int, why: str | None = None) -> None:
        if self._course.uses("draft"):
            self._leave("draft", steps, self._course.notes["draft"] + f", until {why}" * bool(why))
            self._arrange()
        self._model.restart_episodes()
