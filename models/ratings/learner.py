"""The Generalized Hebbian step (Polezhaeva, eq. 6 and 7), with a Kalman gain for each term.

    score = g·context + bias_u + mood_u + (1 + gain_u)·bias_i + conformity_u·fame_i + p_u·q_i

Each term has a mean and a variance. With h its slope in the score, C its variance, e the error and T the
score's variance plus the user's noise, a rating adds C·h·e/T to the mean and takes (C·h)²/T from the
variance. So C/T stands for the paper's η, large for a new user or item and small for a known one, and the
prior variance stands for its λ.
"""

import numpy as np

from ..arrays import Records
from ..compiled import kernel
from .arrays import Record
from .profiles import FACTORS, MOOD_PRIOR

CONSTANT, FAME, NEW_ITEM, EXPERIENCE, NEW_USER, PAUSE, NEIGHBOURS, FAMILIAR = range(CONTEXTS := 8)

FIRST_MARK = 2.5
CONTEXT_PRIOR = 0.0006
NEIGHBOURS_PRIOR = 0.3
FIRST_NOISE = 0.6
USUAL_NOISE = 0.75  # the most that the priors were set for
LEAST_NOISE = 1e-3  # keeps T above zero when every rating is the same
NOISE_MEMORY = 5000  # events, for the noise of all users together
NOISE_PRIOR_COUNT = 45.0  # ratings' worth of that in each user's own
USER_DECAY = 0.995  # by rating, of a user's noise and habits
FAME_MEMORY = 2000  # events
MOOD_SECONDS = 60.0  # a pause this long halves the mood
MOOD_DECAY = 0.995
USUAL_PAUSE = 30.0  # seconds, when there are no times
ITEM_DRIFT = 8e-5  # variance added by each rating
USER_DRIFT = 2e-5
GLOBAL_DRIFT = 5e-8

SHARED = np.dtype(
    [
        ("weights", "f8", CONTEXTS),
        ("covariance", "f8", (CONTEXTS, CONTEXTS)),
        ("noise", "f8"),
        ("mean_fame", "f8"),
        ("mean_mark", "f8"),
        ("count", "i8"),
    ]
)
GUESS = np.dtype(
    [
        ("context", "f8", CONTEXTS),
        ("context_gain", "f8", CONTEXTS),  # C·h of the shared weights
        ("near", "f8"),  # 1 straight after the user's last event, and 0 long after
        ("mood", "f8"),  # the user's, as it stands after the pause
        ("mood_variance", "f8"),
        ("bias_mood_covariance", "f8"),
        ("score", "f8"),
        ("doubt", "f8"),  # the score's variance
        ("noise", "f8"),
        ("variance", "f8"),  # of the rating, in marks squared
    ]
)


def new_shared() -> Records:
    shared = np.zeros(1, SHARED)
    priors = np.full(CONTEXTS, CONTEXT_PRIOR)
    priors[CONSTANT], priors[[NEIGHBOURS, FAMILIAR]] = 1.0, NEIGHBOURS_PRIOR
    shared["covariance"], shared["noise"] = np.diag(priors), FIRST_NOISE
    shared["weights"][0, CONSTANT] = FIRST_MARK
    return shared


@kernel
def estimate(guess: Record, shared: Record, user: Record, item: Record, time: float) -> None:
    """Fill in the guess, which already has the context that comes from neighbours."""
    pause = abs(time - user.time)
    guess.near = 0.0 if np.isnan(pause) else MOOD_SECONDS / (MOOD_SECONDS + pause)
    kept = MOOD_DECAY * guess.near
    guess.mood = kept * user.mood
    guess.mood_variance = kept**2 * user.mood_variance + (1 - kept**2) * MOOD_PRIOR
    guess.bias_mood_covariance = kept * user.bias_mood_covariance

    context = guess.context
    context[CONSTANT] = 1.0
    context[FAME] = fame = np.log(1.0 + item.count) - shared.mean_fame
    context[NEW_ITEM] = 1 / (1.0 + item.count)
    context[EXPERIENCE] = np.log(1.0 + user.count) - 3
    context[NEW_USER] = 1 / (1.0 + user.count)
    context[PAUSE] = np.log(1 + (USUAL_PAUSE if np.isnan(pause) else pause)) / 10

    score = user.bias + guess.mood + (1 + user.gain) * item.bias + user.conformity * fame
    doubt = user.bias_variance + 2 * guess.bias_mood_covariance + guess.mood_variance
    doubt += user.gain_variance * item.bias**2 + user.conformity_variance * fame**2
    doubt += item.bias_variance * (1 + user.gain) ** 2
    for f in range(FACTORS):
        p, q = user.factors[f], item.factors[f]
        score += p * q
        doubt += user.factor_variances[f] * q * q + item.factor_variances[f] * p * p
    for a in range(CONTEXTS):
        gain = 0.0
        for b in range(CONTEXTS):
            gain += shared.covariance[a, b] * context[b]
        guess.context_gain[a] = gain
        score += shared.weights[a] * context[a]
        doubt += gain * context[a]
    guess.score, guess.doubt = score, doubt
    guess.noise = _noise(shared, user)
    guess.variance = (doubt + guess.noise) * _unit(shared)


@kernel
def learn(guess: Record, shared: Record, user: Record, item: Record, error: float) -> None:
    """Take in a first rating, which was `error` above the guess."""
    precision = 1 / (guess.doubt + guess.noise)
    user.mood, user.mood_variance = guess.mood, guess.mood_variance
    user.bias_mood_covariance = guess.bias_mood_covariance
    _step(user, item, guess.context[FAME], error * precision, precision)
    item.bias_variance += ITEM_DRIFT
    user.bias_variance += USER_DRIFT
    for a in range(CONTEXTS):
        share = guess.context_gain[a] * precision
        shared.weights[a] += share * error
        for b in range(CONTEXTS):
            shared.covariance[a, b] -= share * guess.context_gain[b]
    shared.covariance[CONSTANT, CONSTANT] += GLOBAL_DRIFT

    shared.count += 1
    unexplained = guess.noise * precision
    noise = max((error * unexplained) ** 2 + guess.doubt * unexplained * _unit(shared), LEAST_NOISE)
    shared.noise += (noise - shared.noise) / min(shared.count + 50, NOISE_MEMORY)
    shared.mean_fame += guess.context[FAME] / min(shared.count, FAME_MEMORY)
    user.noise_sum = USER_DECAY * user.noise_sum + noise
    user.noise_count = USER_DECAY * user.noise_count + 1
    user.count += 1
    item.count += 1


@kernel
def amend(shared: Record, user: Record, item: Record, change: float) -> None:
    """Move the means to where they would be had a rating already learned been `change` higher.

    It is no new evidence, so variances and counts stay. Only terms whose slopes it leaves alone are moved, so
    that amending a rating back and forth wears nothing away.
    """
    item_bias = item.bias_variance * (1 + user.gain)
    doubt = user.bias_variance + item_bias * (1 + user.gain)
    for f in range(FACTORS):
        doubt += user.factor_variances[f] * item.factors[f] ** 2
    pull = change / max(_noise(shared, user), doubt)
    user.bias += user.bias_variance * pull
    item.bias += item_bias * pull
    for f in range(FACTORS):
        user.factors[f] += user.factor_variances[f] * item.factors[f] * pull


@kernel
def _unit(shared: Record) -> float:
    """What every variance is counted in. Ratings that scatter widely have larger terms to find, too."""
    return float(max(1.0, shared.noise / USUAL_NOISE))


@kernel
def _noise(shared: Record, user: Record) -> float:
    noise = (NOISE_PRIOR_COUNT * shared.noise + user.noise_sum) / (NOISE_PRIOR_COUNT + user.noise_count)
    return float(noise / _unit(shared))


@kernel
def _step(user: Record, item: Record, fame: float, pull: float, precision: float) -> None:
    """`pull` is e/T and `precision` is 1/T. Each local is one term's C·h."""
    bias = user.bias_variance + user.bias_mood_covariance
    mood = user.mood_variance + user.bias_mood_covariance
    gain = user.gain_variance * item.bias
    conformity = user.conformity_variance * fame
    item_bias = item.bias_variance * (1 + user.gain)
    user.bias += bias * pull
    user.mood += mood * pull
    user.gain += gain * pull
    user.conformity += conformity * pull
    item.bias += item_bias * pull
    user.bias_variance -= bias * bias * precision
    user.mood_variance -= mood * mood * precision
    user.bias_mood_covariance -= bias * mood * precision
    user.gain_variance -= gain * gain * precision
    user.conformity_variance -= conformity * conformity * precision
    item.bias_variance -= item_bias * item_bias * precision
    for f in range(FACTORS):
        p = user.factor_variances[f] * item.factors[f]
        q = item.factor_variances[f] * user.factors[f]
        user.factors[f] += p * pull
        item.factors[f] += q * pull
        user.factor_variances[f] -= p * p * precision
        item.factor_variances[f] -= q * q * precision
