"""Starting from a parent's policy. Weights and statistics follow the names of what is observed and driven.

What only the child has starts neutral: nothing depends on a new observation, and a new action holds the stance.
"""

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
from sweeprun.task.model.names import Names, translator
from sweeprun.task.registry import find_task
from sweeprun.train.engine import Engine
from sweeprun.train.tying import linear_layers
from sweeprun.values import listed

UNNAMED = (
    "The policy of init_from has no names for its joints, so they were taken to be this robot's, in its order. "
    "Give the parent's run folder to have them matched by name."
)
_NEW = -1
_WORTH = 1000  # samples. So the statistics soon follow another body's height, lean and stance


class _Misfit(Exception):
    pass


def names_in(task: str, env: AnyEnv) -> dict[str, Any]:
    """Of a user's own env only the body can be named, and not its observations or actions."""
    columns, simulation = runtime_of(task).columns(env.unwrapped), simulation_of(env)
    body = simulation and Names(simulation[0])
    names = {"body": [*body.joints, *body.controls], "sites": body.sites()} if body else {"body": []}
    return names | (columns._asdict() if columns else {})


def _names_of_parent(folder: RunFolder) -> dict[str, Any] | None:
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


def _sources(kind: str, ours: list[str], theirs: list[str], *, is_strict: bool) -> Any:
    """For each of our columns, the parent's of that name, or `_NEW`."""
    places, own = {name: place for place, name in enumerate(theirs)}, set(ours)
    new, gone = [name for name in ours if name not in places], [name for name in theirs if name not in own]
    sides = [f"only {who} has {listed(names)}" for who, names in (("it", new), ("the parent", gone)) if names]
    if len(new) == len(ours):
        raise _Misfit(f"none of its {kind}s has the name of one of the parent's ({'; '.join(sides)})")
    if sides and is_strict:
        raise _Misfit(f"the {kind}s differ ({'; '.join(sides)})")
    if sides:
        print(f"It inherits {len(ours) - len(new)} of its {len(ours)} {kind}s: {'; '.join(sides)}.")
    return np.array([places.get(name, _NEW) for name in ours])


def _match(ours: dict[str, Any], theirs: dict[str, Any] | None, *, is_strict: bool) -> list[Any]:
    """The sources of the actions and of the observations. Empty if those have no names."""
    if theirs and "action" in ours and "action" in theirs:
        ours_for = translator(theirs["sites"], ours["sites"])
        kinds = "action", "observation"
        return [_sources(kind, ours[kind], [*map(ours_for, theirs[kind])], is_strict=is_strict) for kind in kinds]
    if theirs and ours["body"] != theirs["body"]:
        raise _Misfit("the joints or actuators differ in name or order, and an env of your own cannot be reordered")
    return []


def _gathered(theirs: Any, sources: Any, neutral: Any = 0.0) -> Any:
    """Along the last axis."""
    return np.where(sources == _NEW, neutral, np.asarray(theirs)[..., sources])


def _fit_weights(weights: dict[str, Any], model: Engine, actions: Any, observations: Any) -> None:
    firsts = [layers[0] for layers in linear_layers(model.policy)]
    for name in (f"{name}.weight" for name, module in model.policy.named_modules() if module in firsts):
        if name in weights and weights[name].shape[1] > observations.max():  # else the networks differ
            weights[name] = _gathered(weights[name], observations)
    for name in ("action_net.weight", "action_net.bias"):
        weights[name] = _gathered(weights[name].T, actions).T
    weights["log_std"] = _gathered(weights["log_std"], actions, model.policy.log_std.detach().numpy().mean())


def _fit_statistics(seen: dict[str, Any], names: list[str], sources: Any) -> None:
    """A new observation is taken to vary as much as the others of its kind."""
    kinds, variances = np.array([name.partition("/")[0] for name in names]), _gathered(seen["var"], sources, 1.0)
    for kind in set(kinds[sources == _NEW]) & set(kinds[sources != _NEW]):
        variances[(kinds == kind) & (sources == _NEW)] = variances[(kinds == kind) & (sources != _NEW)].mean()
    seen.update(mean=_gathered(seen["mean"], sources), var=variances)


def _keep_moves_small(model: Engine, ours: Any, theirs: Any, actions: Any) -> None:
    """A wider action range would throw it over. A narrower one suits a quicker body, and is left to do so."""
    if ours and theirs:
        shares = torch.tensor(np.minimum(1, _gathered(theirs, actions, np.inf) / ours), dtype=torch.float32)
        last = linear_layers(model.policy)[0][-1]
        last.weight.detach().mul_(shares[:, None])
        last.bias.detach().mul_(shares)
        model.policy.log_std.detach().add_(shares.log())


def start_from_parent(
    model: Engine,
    folder: RunFolder,
    *,
    own_noise: bool,
    will_learn: bool = False,
    is_the_same_body: bool = True,
    notify: Callable[[str], None] = print,
) -> str | None:
    """Take the parent's weights and normalisation. If they do not fit, changes nothing and says why.

    Only a policy that `will_learn` is fitted to other observations or actions than its parent's.
    """
    saved = torch.load(folder.path / folder.PARENT_POLICY, weights_only=True)
    weights = {name: tensor.numpy() for name, tensor in saved.items()}
    statistics, policy = read_json(folder.path / folder.PARENT_NORMALIZATION), model.policy
    try:
        sources = _match(model.column_names, names := _names_of_parent(folder), is_strict=not will_learn)
    except _Misfit as misfit:
        return str(misfit)
    if sources:
        _fit_weights(weights, model, *sources)
    ours, theirs = ({name: tuple(each.shape) for name, each in both.items()} for both in (policy.state_dict(), weights))
    for name in {**ours, **theirs}:
        if ours.get(name) != theirs.get(name):
            return f"the shapes do not match ({name} is {theirs.get(name)} there and {ours.get(name)} here)"
    if bool(statistics) != bool(model.running_stats()):
        return "only one of the two runs normalises its observations"
    if names is None:
        notify(UNNAMED)

    if own_noise and "log_std" in weights:
        weights["log_std"] = policy.log_std.detach().numpy()
    policy.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    if names and sources and will_learn:
        _keep_moves_small(model, model.column_names["reach"], names["reach"], sources[0])
    if statistics and sources:
        _fit_statistics(seen := statistics["obs"], model.column_names["observation"], sources[1])
        seen["count"] = seen["count"] if is_the_same_body and _NEW not in sources[1] else min(seen["count"], _WORTH)
    model.set_normalization(statistics or {})
    return None
