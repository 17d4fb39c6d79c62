"""Choose the noise level of a smoothed classifier from a list, and certify the choice on the same sample.

A base classifier is trained on digits that the bound does not count. Each level of Gaussian noise smooths it
into another predictor, which is scored on attacked images. A Gibbs prior over the levels has seen the sample,
and the certificate pays for that; g = 0 is the uniform prior, for comparison. Each holds with probability
0.95. The attack is fixed in advance, so this bounds the error under that attack, and under no other.

    python experiments/noise_level.py
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import stable_priors as sp
from stable_priors._util.numbers import rounded_up

LEVELS = (0.0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
VOTES = 64
TRAINING_ROWS = 600
ATTACK = 0.3  # its l2 norm, with pixels in [0, 1]


def attack(base: MLPClassifier, x: NDArray[np.float64], y: NDArray[np.int64]) -> NDArray[np.float64]:
    """Move each image up the gradient of the base classifier's cross-entropy."""
    hidden, head = base.coefs_
    residuals = base.predict_proba(x) - np.eye(10)[y]
    gradient = ((residuals @ head.T) * (x @ hidden + base.intercepts_[0] > 0)) @ hidden.T
    return x + ATTACK * gradient / np.maximum(np.linalg.norm(gradient, axis=1, keepdims=True), 1e-300)


def smoothed(base: MLPClassifier, x: NDArray[np.float64], level: float, seed: int) -> NDArray[np.intp]:
    """Return the majority vote under noise that is drawn afresh for each image."""
    noise = np.random.default_rng(seed).standard_normal((VOTES, *x.shape))
    votes = base.predict((x + level * noise).reshape(-1, x.shape[1])).reshape(VOTES, -1)
    return np.eye(10)[votes].sum(0).argmax(1)


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    training, counted = np.split(np.random.default_rng(0).permutation(len(labels)), [TRAINING_ROWS])
    base = MLPClassifier((64,), solver="lbfgs", random_state=0).fit(pixels[training] / 16, labels[training])
    x, y = attack(base, pixels[counted] / 16, labels[counted]), labels[counted]
    losses = np.stack([smoothed(base, x, level, seed=1) != y for level in LEVELS], axis=1)

    g = len(y) ** 0.5
    result, data_free = sp.certify_finite(losses, g=g), sp.certify_finite(losses, g=0)
    print(f"{'noise':>6} {'error':>7} {'prior':>7} {'posterior':>10}")
    for row in zip(LEVELS, losses.mean(0), result.prior, result.posterior, strict=True):
        print("{:>6} {:>7.3f} {:>7.3f} {:>10.3f}".format(*row))
    for name, certificate in ((f"g = {g:.1f}", result.certificate), ("g = 0", data_free.certificate)):
        print(f"{name}: error at most {rounded_up(certificate.bound)} ({certificate.grade})")


if __name__ == "__main__":
    main()
