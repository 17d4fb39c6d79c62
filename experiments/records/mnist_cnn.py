"""The model and the prior of `mnist-best`: a textbook convolutional network, trained on distorted digits.

It reads only pixels, and was tried only on the rows that train the prior.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn

import stable_priors as sp

EPOCHS, BATCH, RATE, DECAY, SMOOTHING = 14, 128, 0.01, 0.05, 0.1
# Each convolution's channels, kernel, stride and padding, and whether a 2x2 maximum follows it.
LAYERS = (
    (32, 5, 2, "SAME", False),
    (32, 3, 1, "VALID", False),
    (64, 3, 1, "VALID", True),
    (96, 3, 1, "VALID", False),
    (128, 3, 3, "VALID", False),
)
LINEAR, SHIFT, ELASTIC = 0.1, 1.0, 0.8  # standard deviations of a distortion; the last two are in pixels
SIDE, KNOTS, EPSILON = 28, 5, 1e-5


class Network(nn.Module):
    normalised: bool = False  # by each batch's statistics, which `folded` moves into the weights

    @nn.compact
    def __call__(self, x):
        x = x[..., None]
        for channels, kernel, stride, padding, is_pooled in LAYERS:
            x = nn.Conv(channels, (kernel, kernel), stride, padding, use_bias=not self.normalised)(x)
            if is_pooled:
                x = x.reshape(len(x), x.shape[1] // 2, 2, -1, 2, channels).max((2, 4))
            if self.normalised:
                x = nn.BatchNorm(False, momentum=0.95, epsilon=EPSILON, use_scale=False)(x)
            x = nn.relu(x)
        return nn.Dense(10)(x.reshape(len(x), -1))


class Averaged(nn.Module):
    """The network's mean logits over the image and its four shifts by one pixel."""

    @nn.compact
    def __call__(self, x):
        padded = jnp.pad(x.reshape(SIDE, SIDE), 1)
        corners = (1, 1), (0, 1), (1, 0), (2, 1), (1, 2)
        return Network()(jnp.stack([padded[i : i + SIDE, j : j + SIDE] for i, j in corners])).mean(0)


def folded(weights, statistics):
    """Return the weights of `Averaged`, whose plain network computes what the normalised one does."""
    plain = {"Dense_0": weights["Dense_0"]}
    for at in range(len(LAYERS)):
        norm, conv = f"BatchNorm_{at}", f"Conv_{at}"
        gain = (statistics[norm]["var"] + EPSILON) ** -0.5
        bias = weights[norm]["bias"] - gain * statistics[norm]["mean"]
        plain[conv] = {"kernel": weights[conv]["kernel"] * gain[None, None, None], "bias": bias}
    return {"params": {"Network_0": plain}}


def distorted(image, key, strength):
    """Resample an image through a random affine map and a smooth random field."""
    linear, shift, field = jax.random.split(key, 3)
    grid = jnp.indices((SIDE, SIDE), jnp.float32)
    moves = (
        LINEAR * jnp.tensordot(jax.random.normal(linear, (2, 2)), grid - (SIDE - 1) / 2, 1)
        + SHIFT * jax.random.normal(shift, (2, 1, 1))
        + ELASTIC * jax.image.resize(jax.random.normal(field, (2, KNOTS, KNOTS)), grid.shape, "cubic")
    )
    return jax.scipy.ndimage.map_coordinates(image, list(grid + strength * moves), order=1)


def fit(x, y, key, epochs=EPOCHS):
    network, (start, order, noise) = Network(normalised=True), jax.random.split(key, 3)
    passes = [jax.random.permutation(one, len(y)) for one in jax.random.split(order, epochs)]
    batches = np.concatenate(passes)[: epochs * len(y) // BATCH * BATCH].reshape(-1, BATCH)
    steps, warm = len(batches), len(batches) // 20
    rates = optax.join_schedules(
        [optax.linear_schedule(0, RATE, warm), optax.linear_schedule(RATE, 0, steps - warm)], [warm]
    )
    matrix = optax.contrib.MuonDimensionNumbers((0, 1, 2), 3)
    optimiser = optax.contrib.muon(
        rates,
        weight_decay=DECAY,
        muon_weight_dimension_numbers=lambda tree: jax.tree.map(
            lambda w: matrix if w.ndim == 4 else None, tree
        ),
    )

    def loss(weights, statistics, images, labels):
        variables = {"params": weights, "batch_stats": statistics}
        logits, changed = network.apply(variables, images, mutable="batch_stats")
        targets = optax.smooth_labels(jax.nn.one_hot(labels, 10), SMOOTHING)
        return optax.softmax_cross_entropy(logits, targets).mean(), changed["batch_stats"]

    @jax.jit
    def distort(images, number):
        keys = jax.random.split(jax.random.fold_in(noise, number), BATCH)
        strength = jnp.interp(number / steps, jnp.array([0.7, 1.0]), jnp.array([1.0, 0.3]))
        return jax.vmap(distorted, (0, 0, None))(images, keys, strength)

    @jax.jit
    def step(weights, statistics, moments, images, labels):
        gradient, statistics = jax.grad(loss, has_aux=True)(weights, statistics, images, labels)
        change, moments = optimiser.update(gradient, moments, weights)
        return optax.apply_updates(weights, change), statistics, moments

    variables = jax.jit(network.init)(start, x[:BATCH])
    state = variables["params"], variables["batch_stats"], optimiser.init(variables["params"])
    for number, rows in enumerate(batches):  # not a scan, in which a CPU's convolutions are slow
        state = step(*state, distort(x[rows], number), y[rows])
    return folded(*state[:2])


network, prior = Averaged(), sp.Split(fit)
