"""What a callback is given, and when it is called."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.runtime import Runtime
from sweeprun.train.engine import Engine
from sweeprun.train.history import History
from sweeprun.train.schedule import Schedule


@dataclass
class Training:
    """Of one start's model. A callback lasts no longer, and keeps what a resumed run needs in `history.course`."""

    model: Engine
    history: History
    schedule: Schedule
    runtime: Runtime[Any]
    spare_env: Callable[[], AnyEnv]  # makes one that does not train

    @property
    def steps(self) -> int:
        """Of all starts."""
        return self.model.num_timesteps + self.history.abandoned_steps

    @property
    def is_warming_up(self) -> bool:
        return self.history.starts.is_warming_up and self.history.course.ending_from is None


class Callback:
    def __init__(self, training: Training) -> None:
        self.training, self.model, self.course = training, training.model, training.history.course

    def on_first_weights(self, *, are_inherited: bool) -> None:
        """For a model that is not resumed."""

    def on_review(self, rates: Any) -> None:
        """Now and then after the warmups, with each env's reward for a step since the last review."""

    def on_scoring(self) -> None:
        """Once, at the schedule's `scoring_at`."""

    def before_rollout(self) -> None: ...

    def after_rollout(self) -> None:
        """Before its row is logged, and before its update."""
