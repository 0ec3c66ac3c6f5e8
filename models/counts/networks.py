"""The two networks that stand for f in x(t+1) = x(t) + f(x(t)) (Marchello et al., eq. 2), and their training.

Each maps a sequence to its forecasts one step ahead. Its last layer starts at zero, so an untrained network
forecasts no change. Gradients are of half the summed squared error.
"""

import math

import numpy as np

from ..arrays import Floats, Integers
from ..compiled import kernel

UNITS = 8
FIRST_WEIGHTS = 0.3  # standard deviation
RATE, DECAY = 0.003, 0.01  # of AdamW
MOMENTUM, SQUARES_MEMORY = 0.9, 0.999


def new_weights(hidden: int, size: int, random: np.random.Generator) -> Floats:
    """The weights, and Adam's two moments, of `hidden` inner weights and an output layer."""
    weights = np.zeros((3, hidden + size * (UNITS + 1)))
    weights[0, :hidden] = random.normal(0, FIRST_WEIGHTS, hidden)
    return weights


def perceptron_size(size: int) -> int:
    return UNITS * (size + 1) + UNITS * (UNITS + 1)


def lstm_size(size: int) -> int:
    return 4 * UNITS * (size + UNITS + 1)


def perceptron(weights: Floats, inputs: Floats, targets: Floats, gradient: Floats) -> Floats:
    """Two fully connected tanh layers. Returns the forecasts, and writes the gradient."""
    size = inputs.shape[1]
    cuts = [UNITS * (size + 1), perceptron_size(size)]
    first, second, last = np.split(weights, cuts)
    layers = first.reshape(-1, UNITS), second.reshape(-1, UNITS), last.reshape(-1, size)
    bias = np.ones((len(inputs), 1))
    values = [np.hstack([inputs, bias])]
    for layer in layers[:-1]:
        values.append(np.hstack([np.tanh(values[-1] @ layer), bias]))
    forecasts: Floats = inputs + values[-1] @ layers[-1]
    error = forecasts - targets
    for layer, value, part in reversed(list(zip(layers, values, np.split(gradient, cuts), strict=True))):
        part[:] = (value.T @ error).ravel()
        error = (error @ layer.T * (1 - value**2))[:, :-1]
    return forecasts


@kernel
def lstm(weights: Floats, inputs: Floats, targets: Floats, gradient: Floats) -> Floats:
    """One LSTM layer. Returns the forecasts, and writes the gradient by back-propagation through time."""
    length, size = inputs.shape
    width = size + UNITS + 1
    last = 4 * UNITS * width  # where the output layer starts
    seen = np.zeros((length + 1, width))  # each step's input, the last step's output, and 1
    gates = np.empty((length, 4, UNITS))  # input, forget, output, candidate
    cells, squashed = np.zeros((length + 1, UNITS)), np.empty((length, UNITS))
    forecasts = np.empty((length, size))
    seen[0, -1] = 1
    for t in range(length):
        seen[t + 1, -1] = 1
        for a in range(size):
            seen[t, a] = inputs[t, a]
        for unit in range(UNITS):
            for gate in range(4):
                total, offset = 0.0, (4 * unit + gate) * width
                for a in range(width):
                    total += weights[offset + a] * seen[t, a]
                gates[t, gate, unit] = _tanh(total) if gate == 3 else 1 / (1 + math.exp(-total))
            cells[t + 1, unit] = gates[t, 1, unit] * cells[t, unit] + gates[t, 0, unit] * gates[t, 3, unit]
            squashed[t, unit] = _tanh(cells[t + 1, unit])
            seen[t + 1, size + unit] = gates[t, 2, unit] * squashed[t, unit]
        for a in range(size):
            forecasts[t, a] = inputs[t, a]
            for unit in range(UNITS + 1):
                forecasts[t, a] += weights[last + a * (UNITS + 1) + unit] * seen[t + 1, size + unit]

    for k in range(len(gradient)):
        gradient[k] = 0
    by_seen, by_cell, by_gate = np.zeros(width), np.zeros(UNITS), np.empty((UNITS, 4))
    for t in range(length - 1, -1, -1):
        for a in range(size):
            error = forecasts[t, a] - targets[t, a]
            for unit in range(UNITS + 1):
                gradient[last + a * (UNITS + 1) + unit] += error * seen[t + 1, size + unit]
                by_seen[size + unit] += error * weights[last + a * (UNITS + 1) + unit]
        for unit in range(UNITS):
            admit, keep, emit = gates[t, 0, unit], gates[t, 1, unit], gates[t, 2, unit]
            candidate, by_output = gates[t, 3, unit], by_seen[size + unit]
            total = by_cell[unit] + by_output * emit * (1 - squashed[t, unit] ** 2)
            by_gate[unit, 0] = total * candidate * admit * (1 - admit)
            by_gate[unit, 1] = total * cells[t, unit] * keep * (1 - keep)
            by_gate[unit, 2] = by_output * squashed[t, unit] * emit * (1 - emit)
            by_gate[unit, 3] = total * admit * (1 - candidate**2)
            by_cell[unit], by_seen[size + unit] = total * keep, 0
        for unit in range(UNITS):
            for gate in range(4):
                offset = (4 * unit + gate) * width
                for a in range(width):
                    gradient[offset + a] += by_gate[unit, gate] * seen[t, a]
                    by_seen[a] += by_gate[unit, gate] * weights[offset + a]
    return forecasts


@kernel
def _tanh(x: float) -> float:
    return 2 / (1 + math.exp(-2 * x)) - 1  # several times faster than the library's


@kernel
def adam(weights: Floats, gradient: Floats, step: int) -> None:
    rate, spread = RATE / (1 - MOMENTUM**step), 1 / (1 - SQUARES_MEMORY**step)
    for k in range(len(gradient)):
        weights[1, k] += (1 - MOMENTUM) * (gradient[k] - weights[1, k])
        weights[2, k] += (1 - SQUARES_MEMORY) * (gradient[k] ** 2 - weights[2, k])
        step_size = rate * weights[1, k] / (math.sqrt(spread * weights[2, k]) + 1e-8)
        weights[0, k] -= step_size + RATE * DECAY * weights[0, k]


@kernel
def rehearse(weights: Floats, series: Floats, starts: Integers, length: int, steps: int) -> Floats:
    """Train an LSTM on the sequences that begin at `starts`, and forecast the point after the series."""
    size = series.shape[1]
    gradient, sequence = np.empty(weights.shape[1]), np.zeros((length + 1, size))
    for k in range(len(starts) + 1):
        start = starts[k] if k < len(starts) else len(series) - length
        for t in range(min(length + 1, len(series) - start)):
            for a in range(size):
                sequence[t, a] = series[start + t, a] - series[start, a]
        forecasts = lstm(weights[0], sequence[:-1], sequence[1:], gradient)
        if k < len(starts):
            adam(weights, gradient, steps + k + 1)
    return forecasts[-1]  # type: ignore[no-any-return]
