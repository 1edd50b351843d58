"""SB3's actor-critic and its optimiser as flat arrays, and the copying between the two.

The torch policy stays the master copy, so saving, loading and `predict` are SB3's own.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from sweeprun.task.kernels.primitives import Integers
from sweeprun.task.model.mirror import Symmetry
from sweeprun.train.fused.network import Floats, Network, aligned_zeros, lay_out, padded
from sweeprun.train.tying import linear_layers, twins_of


class FlatPolicy(NamedTuple):
    parameters: Floats  # log_std, then the actor's layers, then the critic's
    gradient: Floats
    first_moment: Floats  # Adam's
    second_moment: Floats
    steps: Integers  # one element, so that a kernel can count in it
    inverse_std: Floats
    actor: Network
    critic: Network


class Ties(NamedTuple):
    """Pairs of places in the flat parameters, whose values are the same but for a sign."""

    firsts: Integers
    seconds: Integers
    signs: Floats


class PolicyCopy:
    def __init__(self, policy: ActorCriticPolicy, max_rows: int) -> None:
        self._policy, actions = policy, policy.log_std.numel()
        networks, end = [], padded(actions)
        for layers in linear_layers(policy):
            widths = [layers[0].in_features, *(layer.out_features for layer in layers)]
            network, end = lay_out(widths, end, policy.activation_fn is torch.nn.ReLU, max_rows)
            networks.append(network)
        self.flat = flat = FlatPolicy._make(
            [*aligned_zeros(4, end), np.zeros(1, int), aligned_zeros(actions), *networks]
        )
        self._views = [*zip(*map(self.views, (flat.parameters, flat.first_moment, flat.second_moment)), strict=True)]

    def views(self, vector: Any) -> Iterator[tuple[torch.Tensor, Any]]:
        """Each torch parameter with its part of a flat vector, shaped as torch has it."""
        yield self._policy.log_std, vector[: self._policy.log_std.numel()]
        for network, layers in zip((self.flat.actor, self.flat.critic), linear_layers(self._policy), strict=True):
            for layer, weights, biases in zip(layers, network.weights_at, network.biases_at, strict=True):
                yield layer.weight, vector[weights : weights + layer.weight.numel()].reshape(layer.in_features, -1).T
                yield layer.bias, vector[biases : biases + layer.out_features]

    def ties(self, symmetry: Symmetry | None, unseen: Sequence[int] = ()) -> Ties:
        places = np.arange(self.flat.parameters.size)
        seconds, signs = places.copy(), np.ones(places.size, np.float32)
        pairs = twins_of(self._policy, symmetry) if symmetry else ()
        for (_, twins, sign), (_, own) in zip(pairs, self.views(places), strict=False):
            seconds[own], signs[own] = own.ravel()[twins], sign
        # A weight that is its own negative stays 0.
        _, (_, first_layer), *_ = self.views(places)
        held = first_layer[:, list(unseen)]
        seconds[held], signs[held] = held, -1
        tied = (places < seconds) | ((places == seconds) & (signs < 0))
        return Ties(places[tied], seconds[tied], signs[tied])

    def _pairs(self) -> Iterator[tuple[Any, Any]]:
        """Each of torch's arrays, with ours."""
        for (parameter, values), (_, first), (_, second) in self._views:
            state = self._policy.optimizer.state[parameter]
            yield parameter.detach().numpy(), values
            for name, ours in {"step": self.flat.steps.reshape(()), "exp_avg": first, "exp_avg_sq": second}.items():
                if name not in state:  # as torch would at its first step
                    state[name] = torch.zeros(ours.shape)
                yield state[name].numpy(), ours

    def read(self) -> None:
        for theirs, ours in self._pairs():
            ours[...] = theirs

    def write_back(self) -> None:
        for theirs, ours in self._pairs():
            theirs[...] = ours
