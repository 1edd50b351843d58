"""A saved policy on the fused engine's kernels. It acts as it did in training, to the bit, and needs no torch."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from sweeprun.train.fused.network import Floats, aligned_zeros, lay_out, predict

_EPSILON, _CLIP = 1e-8, 10.0  # VecNormalize's


def _tensor(storage: Floats, start: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> Any:
    return np.lib.stride_tricks.as_strided(storage[start:], shape, [each * storage.itemsize for each in strides])


def read_layers(path: Path | IO[bytes]) -> list[tuple[Floats, Floats]]:
    """The actor's weights, with a row for each output, and its biases. `path` is SB3's policy.pth."""
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]

        class Reader(pickle.Unpickler):
            def find_class(self, _: str, name: str) -> Any:
                return {"OrderedDict": OrderedDict, "FloatStorage": np.float32, "_rebuild_tensor_v2": _tensor}[name]

            def persistent_load(self, storage: Any) -> Any:
                return np.frombuffer(archive.read(f"{root}/data/{storage[2]}"), storage[1])

        saved = Reader(archive.open(f"{root}/data.pkl")).load()
    arrays = [array for name, array in saved.items() if name.startswith(("mlp_extractor.policy_net.", "action_net."))]
    return [*zip(arrays[::2], arrays[1::2], strict=True)]


def normalization_of(statistics: Any) -> tuple[Any, Any, float]:
    """What an observation has taken off it, is divided by, and is clipped to. `statistics` is None without any."""
    if not statistics:
        return 0.0, 1.0, np.inf
    return np.array(statistics["mean"]), np.sqrt(np.add(statistics["var"], _EPSILON)), _CLIP


def actor_of(layers: list[tuple[Floats, Floats]], relu: bool, statistics: Any, space: Any) -> Callable[[Any], Floats]:
    """From one raw observation to an action within `space`."""
    network, size = lay_out([layers[0][0].shape[1], *(biases.size for _, biases in layers)], 0, relu, 1)
    parameters, seen, action = aligned_zeros(size), aligned_zeros(1, network.widths[0]), aligned_zeros(1, *space.shape)
    for (weights, biases), weights_at, biases_at in zip(layers, network.weights_at, network.biases_at, strict=True):
        parameters[weights_at:][: weights.size], parameters[biases_at:][: biases.size] = weights.T.ravel(), biases
    mean, spread, limit = normalization_of(statistics)

    def act(observation: Any) -> Any:
        seen[0] = np.minimum(np.maximum((observation - mean) / spread, -limit), limit)
        predict(network, parameters, seen, action)
        return np.minimum(np.maximum(action[0], space.low), space.high)

    return act
