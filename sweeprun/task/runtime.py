"""A task as a checking or training process knows it: how to make its env, and what to ask of one."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import gymnasium

from sweeprun.flags import Caution
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.evaluation.playing import Player
from sweeprun.task.evaluation.watchers import BodyWatcher, Watcher
from sweeprun.task.kernels.rules import Rules
from sweeprun.task.model.body import Body
from sweeprun.task.model.draft import Physics
from sweeprun.task.model.mirror import NoMirror, Symmetry
from sweeprun.task.spec import Task

Env = TypeVar("Env", bound=AnyEnv)  # unwrapped


class Portable(NamedTuple):
    """What an exported play.py needs of a task."""

    rules: Rules
    trunk: int  # the body that the camera follows
    state: Any  # the task's, just after a reset
    scene: str | None = None  # MJCF, where the task adds to the robot's file


class Limbs(NamedTuple):
    """What a learner suits its noise and its horizon to."""

    are_servos: bool = False  # most actions are targets for positions
    slowness: float = 1.0  # how many times as long as usual they take over a move
    earn_by_balancing: bool = False  # each step that it stays up is paid


class Columns(NamedTuple):
    """A name for each number, which a robot keeps in whatever order its file lists its parts."""

    observation: list[str]
    action: list[str]


class Runtime(Generic[Env]):
    def __init__(self, task: Task) -> None:
        self.task = task

    def make(self, like: Env | None, **arguments: Any) -> AnyEnv:
        """`like` was made with the same arguments, so what was worked out for it may be used again."""
        return gymnasium.make(self.task.id, disable_env_checker=True, **arguments)

    def rules(self, env: Env) -> Rules | None:
        """Its parts. None if the env is not this task's own."""
        return None

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        """Raises InvalidRobot if the robot cannot be scored."""
        return []

    def check_env(self, env: Env) -> list[Caution]:
        """The same, for what is known only once the env has been made."""
        return []

    def choices(self, env: Env) -> dict[str, str]:
        """What it worked out from the model, by the kwarg that overrides it."""
        return {}

    def limbs(self, env: Env) -> Limbs:
        return Limbs()

    def columns(self, env: Env) -> Columns | None:
        """None if the env is not this task's own."""
        return None

    def symmetry(self, env: Env) -> Symmetry:
        """Raises NoMirror."""
        raise NoMirror("the env is your own")

    def physics(self, env: Env) -> Physics | None:
        """None where a learner may not change it."""
        return None

    def use_physics(self, env: Env, physics: Physics) -> None:
        """From its next reset on. The model must have the same sizes."""
        raise NotImplementedError

    def why_ended(self, env: Env) -> str | None:
        """Why it has just ended an episode, with the kwarg that would change that."""
        return None

    def portable(self, env: Env) -> Portable:
        """Just after a reset, of a built-in task's own env."""
        raise NotImplementedError

    def watcher(self, env: Env) -> Watcher:
        return BodyWatcher(env, judge_posture=self.task.is_built_in)

    def player(self, env: AnyEnv, each_step: Callable[[], None] | None = None) -> Player:
        """For an env with its wrappers."""
        unwrapped: Any = env.unwrapped
        return Player(env, self.watcher(unwrapped), each_step, keeps_info=self.task.keeps_info)
