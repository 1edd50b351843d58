"""Tying a policy's weights, so that a mirrored observation gets the mirrored action. It stays an ordinary MLP."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecNormalize

from sweeprun.task.model.mirror import Swap, Symmetry

# A policy that was trained untied has no halves to pair, and averaging them would ruin it.
_MOST_LOPSIDED = 0.5


def linear_layers(policy: ActorCriticPolicy) -> tuple[list[Any], list[Any]]:
    nets = policy.mlp_extractor.policy_net, policy.mlp_extractor.value_net
    actor, critic = ([m for m in net if isinstance(m, torch.nn.Linear)] for net in nets)
    return [*actor, policy.action_net], [*critic, policy.value_net]


def _halves(width: int) -> Swap:
    return Swap.in_place([1] * width)._replace(sources=np.arange(width)[::-1])


def twins_of(policy: ActorCriticPolicy, symmetry: Symmetry) -> Iterator[tuple[torch.Tensor, Any, Any]]:
    """Each parameter, with each element's twin as a flat index, and the sign between the two."""
    yield policy.log_std, symmetry.action.sources, np.ones(symmetry.action.sources.size, np.float32)
    for layers, last in zip(linear_layers(policy), (symmetry.action, _halves(1)), strict=True):
        swaps = [symmetry.observation, *(_halves(layer.out_features) for layer in layers[:-1]), last]
        for layer, before, after in zip(layers, swaps, swaps[1:], strict=False):
            twins = np.add.outer(after.sources * layer.in_features, before.sources)
            yield layer.weight, twins, np.outer(after.signs, before.signs).astype(np.float32)
            yield layer.bias, after.sources.copy(), after.signs.astype(np.float32)


def mirrored(values: torch.Tensor, twins: Any, signs: Any) -> torch.Tensor:
    return values.flatten()[torch.from_numpy(twins)] * torch.from_numpy(signs)


def tie_weights(policy: ActorCriticPolicy, symmetry: Symmetry, *, is_trained: bool) -> bool:
    """Whether they could be tied."""
    pairs = [(each.detach(), mirrored(each.detach(), *twins)) for each, *twins in twins_of(policy, symmetry)]
    if is_trained and any((own - twin).norm() > _MOST_LOPSIDED * own.norm() for own, twin in pairs if own.ndim > 1):
        return False
    for own, twin in pairs:
        # The mean of two random weights is smaller than either.
        own.copy_((own + twin) / (2**0.5 if own.ndim > 1 and not is_trained else 2))
    return True


def tie_statistics(wrapper: VecNormalize, observation: Swap) -> None:
    """As if each observation had been seen in the mirror too."""
    stats: Any = wrapper.obs_rms
    image = observation(stats.mean)
    stats.var = (stats.var + stats.var[observation.sources]) / 2 + ((stats.mean - image) / 2) ** 2
    stats.mean = (stats.mean + image) / 2
