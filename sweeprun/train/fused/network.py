"""A multilayer perceptron's forward and backward pass, over one flat vector of parameters."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeprun.task.kernels.primitives import Integers
from sweeprun.train.fused.compiler import kernel, vectorised_kernel, view
from sweeprun.train.fused.products import matrix, multiply, transpose

Floats = NDArray[np.float32]

_CACHE_LINE = 16  # floats

# tanh(x) = x P(x^2) / Q(x^2) up to |x| = 8.3, past which it is 1 to float32's precision. These are a
# minimax fit with a relative error of 1e-8. Unlike libm's tanh, the compiler can vectorise it.
_TANH_LIMIT = np.float32(8.3)
_P1, _P2, _P3, _P4 = np.array([1.342835338e-01, 3.552083420e-03, 2.155528041e-05, 1.471139163e-08], np.float32)
_Q1, _Q2, _Q3, _Q4 = np.array([4.676168102e-01, 2.609112361e-02, 3.378662982e-04, 8.321275217e-07], np.float32)
ZERO, ONE = np.float32(0), np.float32(1)


class Network(NamedTuple):
    widths: Integers  # of the input, the hidden layers and the output
    weights_at: Integers  # where each layer's (inputs, outputs) matrix starts among the parameters
    biases_at: Integers
    relu: bool
    max_rows: int
    activations: Floats  # a row of scratch space for each layer's outputs
    deltas: Floats  # and for the loss's gradient at each layer's outputs
    transposed: Floats  # and for one layer's weights


def padded(size: int) -> int:
    return -(-size // _CACHE_LINE) * _CACHE_LINE


def aligned_zeros(*shape: int) -> Floats:
    size = int(np.prod(shape))
    memory = np.zeros(size + _CACHE_LINE, np.float32)
    start = -memory.ctypes.data // 4 % _CACHE_LINE
    return memory[start : start + size].reshape(shape)


def lay_out(widths: Sequence[int], start: int, relu: bool, max_rows: int) -> tuple[Network, int]:
    """A network whose parameters begin at `start`, and where they end."""
    weights_at, biases_at = [], []
    for inputs, outputs in itertools.pairwise(widths):
        weights_at.append(start)
        biases_at.append(start + padded(inputs * outputs))
        start = biases_at[-1] + padded(outputs)
    scratch = (len(widths) - 1, padded(max_rows * max(widths[1:])))
    sizes, weights, biases = (np.array(values, np.int64) for values in (widths, weights_at, biases_at))
    spaces = aligned_zeros(*scratch), aligned_zeros(*scratch), aligned_zeros(max(sizes[:-1] * sizes[1:]))
    return Network(sizes, weights, biases, relu, max_rows, *spaces), start


@view
def layer_rows(net: Network, scratch: Floats, layer: int, rows: int) -> Any:
    return matrix(scratch[layer], 0, rows, net.widths[layer + 1])


@view
def weights_of(net: Network, parameters: Floats, layer: int) -> Any:
    return matrix(parameters, net.weights_at[layer], net.widths[layer], net.widths[layer + 1])


@vectorised_kernel
def activate(values: Floats, relu: bool) -> None:
    if relu:
        for i in range(values.size):
            values[i] = ZERO if values[i] < ZERO else values[i]
        return
    for i in range(values.size):
        x = _TANH_LIMIT if values[i] > _TANH_LIMIT else values[i]
        x = -_TANH_LIMIT if x < -_TANH_LIMIT else x
        s = x * x
        above = ONE + s * (_P1 + s * (_P2 + s * (_P3 + s * _P4)))
        values[i] = x * above / (ONE + s * (_Q1 + s * (_Q2 + s * (_Q3 + s * _Q4))))


@vectorised_kernel
def forward(net: Network, parameters: Floats, inputs: Floats) -> None:
    """Leaves each layer's activations for a batch of rows, for `outputs_of` and `backward`."""
    rows, last = inputs.shape[0], net.widths.size - 2
    below = inputs
    for layer in range(last + 1):
        outputs = layer_rows(net, net.activations, layer, rows)
        biases = parameters[net.biases_at[layer] :][: outputs.shape[1]]
        multiply(below, False, weights_of(net, parameters, layer), biases, outputs)
        if layer < last:
            activate(net.activations[layer][: outputs.size], net.relu)
        below = outputs


@view
def outputs_of(net: Network, rows: int) -> Any:
    return layer_rows(net, net.activations, net.widths.size - 2, rows)


@kernel
def predict(net: Network, parameters: Floats, inputs: Floats, out: Floats) -> None:
    """For any number of rows."""
    for start in range(0, len(inputs), net.max_rows):
        forward(net, parameters, inputs[start : start + net.max_rows])
        outputs = outputs_of(net, min(net.max_rows, len(inputs) - start))
        for row, column in np.ndindex(outputs.shape):
            out[start + row, column] = outputs[row, column]


@view
def output_deltas(net: Network, rows: int) -> Any:
    """Where the caller of `backward` puts the loss's gradient at the outputs."""
    return layer_rows(net, net.deltas, net.widths.size - 2, rows)


@vectorised_kernel
def backward(net: Network, parameters: Floats, inputs: Floats, gradient: Floats) -> None:
    rows, no_biases = inputs.shape[0], parameters[:0]
    for layer in range(net.widths.size - 2, -1, -1):
        deltas = layer_rows(net, net.deltas, layer, rows)
        below = layer_rows(net, net.activations, layer - 1, rows) if layer else inputs
        multiply(below, True, deltas, no_biases, weights_of(net, gradient, layer))
        bias_gradient = gradient[net.biases_at[layer] :]
        for unit in range(deltas.shape[1]):
            bias_gradient[unit] = deltas[0, unit]
        for row in range(1, rows):
            for unit in range(deltas.shape[1]):
                bias_gradient[unit] += deltas[row, unit]
        if layer:
            deltas_below = layer_rows(net, net.deltas, layer - 1, rows)
            transposed = matrix(net.transposed, 0, deltas.shape[1], below.shape[1])
            transpose(weights_of(net, parameters, layer), transposed)
            multiply(deltas, False, transposed, no_biases, deltas_below)
            _through_activation(net.deltas[layer - 1], net.activations[layer - 1][: below.size], net.relu)


@vectorised_kernel
def _through_activation(deltas: Floats, activations: Floats, relu: bool) -> None:
    if relu:
        for i in range(activations.size):
            deltas[i] = deltas[i] if activations[i] > ZERO else ZERO
    else:
        for i in range(activations.size):
            deltas[i] *= ONE - activations[i] * activations[i]
