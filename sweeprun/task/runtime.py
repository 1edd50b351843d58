"""A task as a checking or training process knows it: how to make its env, and what to ask of one."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import gymnasium
from gymnasium.envs.registration import find_highest_version, parse_env_id

from sweeprun.errors import UsageError
from sweeprun.flags import Caution
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.evaluation.playing import Player
from sweeprun.task.evaluation.watchers import Watcher
from sweeprun.task.kernels.rules import Rules
from sweeprun.task.kwargs import TIME_LIMIT
from sweeprun.task.model.body import Body
from sweeprun.task.model.draft import Physics
from sweeprun.task.model.mirror import NoMirror, Symmetry
from sweeprun.task.spec import FILE_ID, Task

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
    crawl: float | None = None  # what a step pays a robot that is barely under way, if its pay shows that


class Columns(NamedTuple):
    """A name for each number, which a robot keeps in whatever order its file lists its parts."""

    observation: list[str]
    action: list[str]
    unseen: Sequence[int] = ()  # those of the observation that are for the critic alone
    reach: Sequence[float] = ()  # how far an action of 1 moves each servo, in radians. 1 for any other control
    past: Sequence[int] = ()  # those of the observation that are its history


def find_env(env: str) -> str | Callable[..., Any]:
    """The registered id, or the factory, that an `--env` value names."""
    module_name, _, name = env.rpartition(":")
    module = importlib.import_module(module_name) if module_name else None
    if name in gymnasium.registry:
        return name
    if callable(factory := getattr(module, name, None)):
        return factory  # type: ignore[no-any-return]
    namespace, bare, version = parse_env_id(name)
    if version is None and (newest := find_highest_version(namespace, bare)) is not None:
        raise UsageError(f"the env {name!r} needs its version, such as {name}-v{newest}.")
    raise LookupError(name)


class Runtime(Generic[Env]):
    """As it stands, it serves any env of the user's. A built-in task knows more."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def make(self, like: Env | None, **arguments: Any) -> AnyEnv:
        """`like` was made with the same arguments, so what was worked out for it may be used again."""
        if self.task.file:
            return gymnasium.make(FILE_ID, disable_env_checker=True, task=self.task.id, **arguments)
        target = find_env(self.task.id)
        if isinstance(target, str):
            return gymnasium.make(target, disable_env_checker=True, **arguments)
        time_limit = arguments.pop(TIME_LIMIT, None)
        made = target(**arguments)
        if not isinstance(made, gymnasium.Env):
            raise TypeError(f"{self.task.id} returned {type(made).__name__}, not a gymnasium.Env")
        return gymnasium.wrappers.TimeLimit(made, time_limit) if time_limit else made

    def compile(self, env: Env) -> str | None:
        """Sees to it that a built-in env has `compiled`, its rules for the fused engine. Else, says why not."""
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
        """None where they are not known."""
        return None

    def symmetry(self, env: Env) -> Symmetry:
        """Raises NoMirror."""
        raise NoMirror("the env is your own")

    def physics(self, env: Env) -> Physics | None:
        """None where a learner may not change it."""
        own: Any = env
        return Physics(own.model, own.frame_skip) if self.task.is_built_in else None

    def use_physics(self, env: Env, physics: Physics) -> None:
        """From its next reset on. The model must have the same sizes."""
        vars(env).update(physics._asdict())

    def why_ended(self, env: Env) -> str | None:
        """Why it has just ended an episode, with the kwarg that would change that."""
        return None

    def portable(self, env: Env) -> Portable:
        """Just after a reset, of a built-in task's own env."""
        raise NotImplementedError

    def watcher(self, env: Env) -> Watcher:
        return Watcher(env, judge_posture=self.task.is_built_in)

    def player(self, env: AnyEnv, each_step: Callable[[], None] | None = None) -> Player:
        """For an env with its wrappers."""
        unwrapped: Any = env.unwrapped
        return Player(env, self.watcher(unwrapped), each_step)
