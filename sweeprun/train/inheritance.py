"""Starting from a parent's policy. Weights and statistics follow the names of what is observed and driven."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sweeprun.settings.ppo_trainer import PARENT, PARENT_NAMES, PARENT_TASK
from sweeprun.store.atomic import read_json
from sweeprun.store.layout import RunFolder
from sweeprun.task.envs.guard import simulation_of
from sweeprun.task.envs.state import AnyEnv
from sweeprun.task.make import make_env, runtime_of
from sweeprun.task.model.names import Names
from sweeprun.task.registry import find_task
from sweeprun.train.engine import Engine
from sweeprun.train.tying import linear_layers
from sweeprun.values import listed

UNNAMED = (
    "The policy of init_from has no names for its joints, so they were taken to be this robot's, in its order. "
    "Give the parent's run folder to have them matched by name."
)


class _Misfit(Exception):
    pass


def names_in(task: str, env: AnyEnv) -> dict[str, list[str]]:
    """Of a user's own env only the body can be named, and not its observations or actions."""
    columns, simulation = runtime_of(task).columns(env.unwrapped), simulation_of(env)
    body = simulation and Names(simulation[0])
    return {"body": [*body.joints, *body.controls] if body else [], **(columns._asdict() if columns else {})}


def _names_of_parent(folder: RunFolder) -> dict[str, list[str]] | None:
    if not (task := read_json(folder.path / PARENT_TASK)):
        return read_json(folder.path / PARENT_NAMES)
    try:
        found = find_task(task["env"])
        idle = found.idle_kwargs(task["env_kwargs"]) if found.is_built_in else {}  # which were once accepted
        kwargs = {name: value for name, value in task["env_kwargs"].items() if name not in idle}
        env = make_env(task["env"], RunFolder(folder.path / PARENT).robot / task["main_file"], kwargs)
    except Exception as error:  # a user's env may raise anything
        raise _Misfit(f"the parent's env, which names its joints, cannot be made: {error}") from None
    return names_in(task["env"], env)


def _sources(kind: str, ours: list[str], theirs: list[str]) -> list[int]:
    """For each of our columns, the parent's of that name."""
    places, own = {name: place for place, name in enumerate(theirs)}, set(ours)
    new, gone = [name for name in ours if name not in places], [name for name in theirs if name not in own]
    if new or gone:
        sides = [f"only {who} has {listed(names)}" for who, names in (("it", new), ("the parent", gone)) if names]
        raise _Misfit(f"the {kind}s differ ({'; '.join(sides)})")
    return [places[name] for name in ours]


def _match(ours: dict[str, list[str]], theirs: dict[str, list[str]] | None) -> list[Any]:
    """The sources of the actions and of the observations."""
    if theirs and "action" in ours and "action" in theirs:
        return [_sources(kind, ours[kind], theirs[kind]) for kind in ("action", "observation")]
    if theirs and ours["body"] != theirs["body"]:
        raise _Misfit("the joints or actuators differ in name or order, and an env of your own cannot be reordered")
    return [..., ...]


def start_from_parent(
    model: Engine, folder: RunFolder, *, own_noise: bool, notify: Callable[[str], None] = print
) -> str | None:
    """Take the parent's weights and normalisation. If they do not fit, changes nothing and says why."""
    weights = torch.load(folder.path / folder.PARENT_POLICY, weights_only=True)
    statistics, policy = read_json(folder.path / folder.PARENT_NORMALIZATION), model.policy
    try:
        actions, observations = _match(model.column_names, names := _names_of_parent(folder))
    except _Misfit as misfit:
        return str(misfit)
    ours, theirs = ({name: tuple(each.shape) for name, each in both.items()} for both in (policy.state_dict(), weights))
    for name in {**ours, **theirs}:
        if ours.get(name) != theirs.get(name):
            return f"the shapes do not match ({name} is {theirs.get(name)} there and {ours.get(name)} here)"
    if bool(statistics) != bool(model.running_stats()):
        return "only one of the two runs normalises its observations"
    if names is None:
        notify(UNNAMED)

    if "log_std" in weights:
        weights["log_std"] = policy.log_std.detach() if own_noise else weights["log_std"].t()[actions].t()
    for name in ("action_net.weight", "action_net.bias"):
        weights[name] = weights[name][actions]
    policy.load_state_dict(weights)
    for first, *_ in linear_layers(policy):
        first.weight.detach().copy_(first.weight.detach()[:, observations])
    if statistics and "obs" in statistics:
        statistics["obs"] |= {name: np.array(statistics["obs"][name])[observations] for name in ("mean", "var")}
    model.set_normalization(statistics or {})
    return None
