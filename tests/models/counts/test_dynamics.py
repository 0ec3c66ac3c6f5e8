import numpy as np
import pytest

from gingham.models.counts import networks
from gingham.models.counts.dynamics import SEQUENCE, Forecaster, from_log_ratios, log_ratios


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    ("network", "hidden"),
    [(networks.lstm, networks.lstm_size), (networks.perceptron, networks.perceptron_size)],
)
def test_gradients_match_finite_differences(network, hidden, size):
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.4, networks.new_weights(hidden(size), size, random).shape[1])
    inputs, targets = random.normal(size=(2, 6, size))
    gradient, unused = np.empty((2, len(weights)))
    network(weights, inputs, targets, gradient)

    def loss(weights):
        return np.square(network(weights, inputs, targets, unused) - targets).sum() / 2

    numeric = [(loss(weights + step) - loss(weights - step)) / 2e-6 for step in 1e-6 * np.eye(len(weights))]
    assert gradient == pytest.approx(numeric, abs=1e-6)


def error_ratio(series, first):
    """The forecasts' root mean squared error, over that of the last value."""
    forecaster, random, forecasts = Forecaster(), np.random.default_rng(0), []
    for point in series[:-1]:
        forecaster.learn(point, random)
        forecasts.append(forecaster.forecast)
    return np.linalg.norm((series[1:] - forecasts)[first:]) / np.linalg.norm(np.diff(series, axis=0)[first:])


def test_the_perceptron_learns_a_trend_in_the_first_slices():
    assert error_ratio(np.arange(SEQUENCE)[:, None] * [1.0, -2.0], first=5) < 0.3


def test_the_lstm_beats_the_last_value_on_noise_and_on_a_wave():
    noise = np.random.default_rng(0).normal(size=(300, 2))
    assert error_ratio(noise, first=100) < 0.85
    assert error_ratio(noise / 50 + np.sin(np.arange(300) / 2)[:, None], first=100) < 0.3


def test_log_ratios_give_back_their_shares():
    shares = np.array([0.7, 0.2, 0.1])
    assert from_log_ratios(log_ratios(shares, 10**7)) == pytest.approx(shares, abs=1e-6)
