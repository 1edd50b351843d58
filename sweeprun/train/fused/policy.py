"""SB3's actor-critic as flat arrays, and the copying between the two.

The torch policy stays the master copy, so saving, loading and `predict` are SB3's own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from sweeprun.task.model.mirror import Symmetry
from sweeprun.train.fused.network import Floats, Integers, Network, aligned_zeros, lay_out, padded
from sweeprun.train.tying import linear_layers, twins_of


class FlatPolicy(NamedTuple):
    parameters: Floats  # log_std, then the actor's layers, then the critic's
    actor: Network
    critic: Network


class Adam(NamedTuple):
    gradient: Floats
    first_moment: Floats
    second_moment: Floats
    steps: Integers  # one element, so that a kernel can count in it


class Ties(NamedTuple):
    """Pairs of places in the flat parameters, whose values are the same but for a sign."""

    firsts: Integers
    seconds: Integers
    signs: Floats


class PolicyCopy:
    def __init__(self, policy: ActorCriticPolicy, max_rows: int) -> None:
        if policy.use_sde or policy.activation_fn not in (torch.nn.Tanh, torch.nn.ReLU):
            raise ValueError("the fused engine covers tanh and ReLU networks without gSDE")
        self._policy = policy
        networks, end = [], padded(policy.log_std.numel())
        for layers in linear_layers(policy):
            widths = [layers[0].in_features, *(layer.out_features for layer in layers)]
            network, end = lay_out(widths, end, policy.activation_fn is torch.nn.ReLU, max_rows)
            networks.append(network)
        self.flat = FlatPolicy(aligned_zeros(end), *networks)
        self.adam = Adam(aligned_zeros(end), aligned_zeros(end), aligned_zeros(end), np.zeros(1, np.int64))

    def views(self, vector: Floats) -> Iterator[tuple[torch.Tensor, Floats]]:
        """Each torch parameter with its part of a flat vector, shaped as torch has it."""
        yield self._policy.log_std, vector[: self._policy.log_std.numel()]
        for network, layers in zip((self.flat.actor, self.flat.critic), linear_layers(self._policy), strict=True):
            for layer, weights, biases in zip(layers, network.weights_at, network.biases_at, strict=True):
                yield layer.weight, vector[weights : weights + layer.weight.numel()].reshape(layer.in_features, -1).T
                yield layer.bias, vector[biases : biases + layer.out_features]

    def ties(self, symmetry: Symmetry | None) -> Ties:
        places = np.arange(self.flat.parameters.size)
        seconds, signs = places.copy(), np.ones(places.size, np.float32)
        pairs = twins_of(self._policy, symmetry) if symmetry else ()
        for (_, twins, sign), (_, own) in zip(pairs, self.views(places), strict=False):  # type: ignore[arg-type]
            seconds[own], signs[own] = own.ravel()[twins], sign  # type: ignore[index]
        tied = (places < seconds) | ((places == seconds) & (signs < 0))
        return Ties(places[tied], seconds[tied], signs[tied])

    def _moments(self) -> tuple[tuple[str, Floats], ...]:
        return ("exp_avg", self.adam.first_moment), ("exp_avg_sq", self.adam.second_moment)

    def read_weights(self) -> None:
        for parameter, view in self.views(self.flat.parameters):
            view[...] = parameter.detach().numpy()

    def read_optimizer(self) -> None:
        state = self._policy.optimizer.state
        self.adam.steps[0] = int(state[self._policy.log_std]["step"]) if state else 0
        for name, vector in self._moments():
            for parameter, view in self.views(vector):
                view[...] = state[parameter][name].numpy() if state else 0

    def write_back(self) -> None:
        state = self._policy.optimizer.state
        for parameter, view in self.views(self.flat.parameters):
            parameter.detach().numpy()[...] = view
            state[parameter]["step"] = torch.tensor(float(self.adam.steps[0]))
        for name, vector in self._moments():
            for parameter, view in self.views(vector):
                state[parameter][name] = torch.from_numpy(view.copy())
