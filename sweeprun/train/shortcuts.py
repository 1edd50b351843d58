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

_REVIEW_EVERY = 16_384  # steps
_LEAST_SHARE = 0.7  # of what the draft earns, that the file's own physics must earn
_MOST_BLOW_UPS = 2


@dataclass
class Course:
    """Part of a run's checkpoint."""

    # For each shortcut that was asked for: the step at which it was left, None while it is in use, and why.
    left_at: dict[str, int | None] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    earned: list[float] = field(default_factory=list)  # by each env, since the last review
    blow_ups: int = 0
    reviewed_at: int = 0
    was_behind: bool = False  # the file's own physics, at that review
    reviews: list[list[float]] = field(default_factory=list)
    ending_from: int | None = None  # the step at which the ending began
    episodes_before_scoring: int | None = None  # set once only the file's own physics is left

    def uses(self, shortcut: str) -> bool:
        return self.left_at.get(shortcut, 0) is None

    def summary(self, steps: int) -> dict[str, Any] | None:
        used = {name: steps if step is None else step for name, step in self.left_at.items()}
        return {name: {"steps": used[name], "note": self.notes[name]} for name in used} or None


class Shortcuts:
    def __init__(self, course: Course, hyper: Hyperparameters, runtime: Runtime[Any], model: Engine) -> None:
        self._course, self._runtime, self._model, self._hyper = course, runtime, model, hyper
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
        if self._hyper.untie and steps >= self._hyper.untie and course.uses("mirror"):
            self._leave("mirror", steps, "untied")
            self._arrange()
        if steps - course.reviewed_at < _REVIEW_EVERY:
            return
        rates = np.array(course.earned) * len(course.earned) / (steps - course.reviewed_at)
        course.earned, course.reviewed_at = [], steps
        course.reviews.append([rates[0], rates[1:].mean(), rates[1:].std()])
        own, drafts = rates[0], rates[1:]
        is_behind = drafts.mean() > 0 and own < min(_LEAST_SHARE * drafts.mean(), drafts.mean() - 2 * drafts.std())
        # One env's luck, such as a fall, seldom lasts for two reviews.
        if course.uses("draft") and is_behind and course.was_behind:
            self.leave_draft(steps, "what it learned there did not hold on the file's own physics")
        course.was_behind = bool(is_behind)

    def leave_draft(self, steps: int, why: str | None = None) -> None:
        if self._course.uses("draft"):
            self._leave("draft", steps, self._course.notes["draft"] + f", until {why}" * bool(why))
            self._arrange()
        self._model.restart_episodes()
