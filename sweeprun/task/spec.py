"""What every task is. docs/architecture.md shows how to add one.

The launcher imports the tasks, so their files import numpy, MuJoCo and gymnasium only inside functions.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sweeprun.errors import UsageError, unknown_name
from sweeprun.flags import Caution, Flag
from sweeprun.task.kwargs import TIME_LIMIT, Kwarg, count
from sweeprun.values import from_strict_json, to_strict_json

if TYPE_CHECKING:
    from sweeprun.task.evaluation.episode import Episode
    from sweeprun.task.evaluation.watchers import Watcher
    from sweeprun.task.kernels.primitives import Rules
    from sweeprun.task.model.body import Body


def as_json(given: Mapping[str, Any]) -> dict[str, Any]:
    if "xml_file" in given:
        raise UsageError("xml_file is set to each robot's file. List the robots instead.")
    return {name: to_strict_json(name, value) for name, value in sorted(given.items())}


class Portable(NamedTuple):
    """What an exported play.py needs of a task."""

    parts: tuple[str, ...]  # the files of export/player that play it
    facts: dict[str, Any]  # which those read as `task.NAME`
    scene: str | None = None  # MJCF, where the task adds to the robot's file


class Task:
    id: str  # gymnasium's, and the one in records
    short_name: str | None = None  # which --env takes too
    kwargs: Mapping[str, Kwarg] = {}
    pay_unit = ""
    pay_kwargs: tuple[str, ...] = ()  # those that change its reward, and nothing else
    own_metrics: tuple[str, ...] = ()  # the names that `metrics` gives
    pay_metrics: tuple[str, ...] = ()  # those of them that `pay_kwargs` change
    keeps_info = True  # the numbers in its env's `info` become metrics
    takes_reward = False  # --reward can replace its pay
    preset = "sb3"  # its learning defaults
    # Raise this when a change gives this task's runs another result. They alone then train again.
    revision = 0
    entry_point: str | None = None  # for a task that sweeprun registers with gymnasium
    is_built_in = True  # it has `rules`, so it trains compiled, and all of its state can be saved
    env_is_compiled = False  # its gymnasium env runs the compiled rules too
    python_step_s = 0.0  # roughly what compiling saves on each step, for estimates

    # In the launcher:

    def read_kwargs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Checked, and in strict JSON."""
        kwargs, known = as_json(given), {**self.kwargs, TIME_LIMIT: Kwarg(None, count)}
        for name in kwargs.keys() - known.keys():
            raise unknown_name(f"{self.id} kwarg", name, known)
        return {name: known[name].read(name, from_strict_json(value)) for name, value in kwargs.items()}

    def with_defaults(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        return {name: kwargs.get(name, kwarg.default) for name, kwarg in self.kwargs.items()}

    def at_default(self, kwargs: Mapping[str, Any]) -> set[str]:
        """The names of the given kwargs that change nothing."""
        given = from_strict_json(dict(kwargs))
        return {name for name, kwarg in self.kwargs.items() if name in given and given[name] == kwarg.default}

    def at_default_in_code(self, kwargs: Mapping[str, Any]) -> set[str]:
        """The same, for defaults that only importing the user's env can tell."""
        return set()

    def observing_as(self, trained: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
        """The kwargs that `changes` go on top of, so that a policy which was trained with `trained` still fits."""
        return dict(trained)

    def sources(self, kwargs: Mapping[str, Any]) -> dict[str, str]:
        """The hash of each of the user's files that it is made of."""
        return {}

    def identity(self, kwargs: Mapping[str, Any], sources: Mapping[str, str]) -> list[Any]:
        """What goes into a run's id."""
        return [self.id, kwargs, sorted(sources.values()), *([self.revision] if self.revision else [])]

    def warmed_for(self, module: str) -> str:
        """The name of the template for this task's jobs of a module. One with a compiled env needs its own."""
        return f"{module}:{self.id}" if self.env_is_compiled else module

    # In child processes:

    def make(self, **arguments: Any) -> Any:
        """The gymnasium env."""
        import gymnasium

        return gymnasium.make(self.id, disable_env_checker=True, **arguments)

    def shared_arguments(self, env: Any) -> dict[str, Any]:
        """For `make`, so that another env like this unwrapped one reuses what was worked out for it."""
        return {}

    def rules(self, env: Any) -> Rules | None:
        """Its reset, action, reward and observation, for an unwrapped env. None if that is not this task's own."""
        return None

    def check_model(self, body: Body, kwargs: Mapping[str, Any]) -> list[Caution]:
        """Raises InvalidRobot if the robot cannot be scored."""
        return []

    def check_env(self, env: Any) -> list[Caution]:
        """The same, for what is known only once the unwrapped env has been made."""
        return []

    def choices(self, env: Any) -> dict[str, str]:
        """What it worked out from the model, by the kwarg that overrides it."""
        return {}

    def drives_positions(self, env: Any) -> bool:
        """Whether most of the unwrapped env's actions are targets for servos."""
        return False

    def limb_slowness(self, env: Any) -> float:
        """How many times as long as usual the unwrapped env's limbs take over a move."""
        return 1.0

    def why_ended(self, env: Any) -> str | None:
        """Why the unwrapped env has just ended an episode, with the kwarg that would change that."""
        return None

    def posture_advice(self, flag: Flag) -> str:
        """What to try when a trained robot is found fallen, under the floor or off the ground."""
        return "Watch it with `sweeprun replay`."

    def watcher(self, env: Any) -> Watcher:
        """What follows the body while an episode is played."""
        from sweeprun.task.evaluation.watchers import BodyWatcher

        return BodyWatcher(env, judge_posture=True)

    def portable(self, env: Any) -> Portable:
        """For an unwrapped env that has just been reset."""
        from sweeprun.task.kernels.forward import ForwardRules
        from sweeprun.task.portable import of_forward_rules

        if not isinstance(rules := self.rules(env), ForwardRules):
            raise UsageError(f"play.py does not cover {self.id} with these kwargs")
        return of_forward_rules(env, rules)

    def target_to_draw(self, env: Any) -> tuple[float, ...]:
        """For replays: the x and y of where the robot is to go now."""
        return ()

    def metrics(self, episodes: Sequence[Episode]) -> dict[str, float]:
        """Its own numbers from an evaluation, besides those that all tasks have."""
        return {}
