"""The built-in Flax models. Each maps one example to its logits."""

import math
from collections.abc import Callable
from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx

from stable_priors.settings.tables import ModelSettings

_POOL = 2
_LENET_KERNEL = 5
_WIDEST_BINARY = 12
_ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "gelu": jax.nn.gelu,
    "abs": jnp.abs,
    "square": jnp.square,
}


class Linear(nnx.Module):
    """A softmax head on the input, joined by a constant for the biases and scaled to unit norm.

    The scaling leaves the predicted class alone, and enforces the R = 1 that proofs of stability use.
    """

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        self.bias = settings.bias
        inputs = math.prod(shape) + (self.bias > 0)
        self.head = nnx.Linear(inputs, classes, use_bias=False, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.head(unit_input(x, self.bias))


def unit_input(x: jax.Array, bias: float) -> jax.Array:
    """Return the vector, of norm at most 1, that the linear head multiplies."""
    x = jnp.append(x, jnp.asarray(bias, x.dtype)) if bias else x.ravel()
    return x / jnp.sqrt(jnp.maximum(jnp.sum(x * x), 1e-24))


def on_sphere(x: jax.Array, bias: float) -> jax.Array:
    """Return `unit_input` stretched to entries of mean square 1, or zeros if it has no direction."""
    x = unit_input(x, bias)
    squared = jnp.sum(x * x)
    return jnp.where(squared > 0.5, x * jnp.sqrt(len(x) / jnp.maximum(squared, 0.5)), 0)


class Relu(nnx.Module):
    """ReLU layers without biases, on an input of fixed norm, as the spectral margin bound needs."""

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        self.bias = settings.bias
        widths = (math.prod(shape) + (self.bias > 0), *settings.widths)
        self.hidden = nnx.List(_dense(*pair, rngs, settings.gain, bias=False) for pair in pairwise(widths))
        self.head = _dense(widths[-1], classes, rngs, settings.gain, bias=False)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = on_sphere(x, self.bias)
        for layer in self.hidden:
            x = jax.nn.relu(layer(x))
        return self.head(x)


class Shel(nnx.Module):
    """A single hidden erf layer without biases, on an input of fixed norm (Biggs and Guedj 2022)."""

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        width, *deeper = settings.widths
        if deeper:
            raise ValueError(f"shel has one hidden layer, and model.hidden is {list(settings.widths)}")
        self.bias = settings.bias
        self.hidden = _dense(math.prod(shape) + (self.bias > 0), width, rngs, settings.gain, bias=False)
        self.head = _dense(width, classes, rngs, settings.gain, bias=False)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.head(jax.lax.erf(self.hidden(on_sphere(x, self.bias)) / math.sqrt(2)))


class Mlp(nnx.Module):
    """Dense hidden layers and a softmax head."""

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        widths = (math.prod(shape), *settings.widths)
        self.activation = settings.activation
        self.hidden = nnx.List(_dense(*pair, rngs, settings.gain) for pair in pairwise(widths))
        self.head = _dense(widths[-1], classes, rngs, settings.gain)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.ravel()
        for layer in self.hidden:
            x = _ACTIVATIONS[self.activation](layer(x))
        return self.head(x)


class Cnn(nnx.Module):
    """Unpadded convolutions, each with its stride and pool, at most one dense layer, and a softmax head."""

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        depth, kernel = len(settings.channels), settings.kernel
        strides, pools = settings.strides or (1,) * depth, settings.pools or (1,) * (depth - 1) + (_POOL,)
        if len(strides) != depth or len(pools) != depth:
            raise ValueError(
                f"model.strides and model.pools need a value for each of the {depth} convolutions"
            )
        least, sides = 1, shape[:2]
        for stride, pool in zip(strides[::-1], pools[::-1], strict=True):
            least = (least * pool - 1) * stride + kernel
        _require_images("cnn", shape, least)
        for stride, pool in zip(strides, pools, strict=True):
            sides = tuple(((side - kernel) // stride + 1) // pool for side in sides)
        channels, pooled = (
            (math.prod(shape[2:]), *settings.channels),
            math.prod(sides) * settings.channels[-1],
        )
        self.activation, self.pools, self.pooling = settings.activation, pools, settings.pooling
        self.convolutions = nnx.List(
            nnx.Conv(
                *pair,
                (kernel, kernel),
                stride,
                padding="VALID",
                kernel_init=_he_normal(settings.gain),
                rngs=rngs,
            )
            for pair, stride in zip(pairwise(channels), strides, strict=True)
        )
        self.dense = _dense(pooled, settings.dense, rngs, settings.gain) if settings.dense else None
        self.head = _dense(settings.dense or pooled, classes, rngs, settings.gain)

    def __call__(self, x: jax.Array) -> jax.Array:
        activation = _ACTIVATIONS[self.activation]
        x = x.reshape(*x.shape[:2], -1)
        for convolution, pool in zip(self.convolutions, self.pools, strict=True):
            x = _pooled(activation(convolution(x)), pool, self.pooling)
        return self.head(activation(self.dense(x.ravel())) if self.dense else x.ravel())


class LeNet5(nnx.Module):
    """Caffe's LeNet-5: 5x5 convolutions of 20 and 50 channels, each only max-pooled, and 500 dense units."""

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        border = (_LENET_KERNEL - 1) * (1 + _POOL)
        _require_images("lenet5", shape, border + _POOL**2)
        self.activation = settings.activation
        self.convolutions = nnx.List(
            nnx.Conv(*pair, (_LENET_KERNEL, _LENET_KERNEL), padding="VALID", rngs=rngs)
            for pair in pairwise((math.prod(shape[2:]), 20, 50))
        )
        self.dense = _dense(50 * math.prod((side - border) // _POOL**2 for side in shape[:2]), 500, rngs)
        self.head = _dense(500, classes, rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = x.reshape(*x.shape[:2], -1)
        for convolution in self.convolutions:
            x = _pooled(convolution(x), _POOL, "max")
        return self.head(_ACTIVATIONS[self.activation](self.dense(x.ravel())))


class Binary(nnx.Module):
    """One hidden layer of signs, and one output whose sign picks the class (Letarte et al. 2019)."""

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        width, *deeper = settings.widths
        if classes != 2:
            raise ValueError(f"binary needs two classes, got {classes}; data.threshold makes two")
        if deeper or width > _WIDEST_BINARY:
            raise ValueError(
                f"binary sums over all 2^width sign patterns, so model.hidden must be one layer of at most "
                f"{_WIDEST_BINARY} units, got {list(settings.widths)}"
            )
        # A sign ignores its input's scale, so one scale serves both layers, as one sigma does.
        self.hidden = nnx.Linear(math.prod(shape), width, kernel_init=nnx.initializers.normal(1), rngs=rngs)
        self.head = nnx.Linear(width, 1, kernel_init=nnx.initializers.normal(1), rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        output = self.head(jnp.sign(self.hidden(x.ravel())))
        return jnp.append(-output, output)


def _require_images(name: str, shape: tuple[int, ...], side: int) -> None:
    if len(shape) not in (2, 3) or min(shape[:2]) < side:
        raise ValueError(
            f"{name} needs images of shape (height, width) or (height, width, channels), "
            f"at least {side} pixels a side, got examples of shape {shape}"
        )


def _dense(inputs: int, outputs: int, rngs: nnx.Rngs, gain: float = 1.0, bias: bool = True) -> nnx.Linear:
    return nnx.Linear(inputs, outputs, use_bias=bias, kernel_init=_he_normal(gain), rngs=rngs)


def _he_normal(gain: float) -> nnx.Initializer:
    return nnx.initializers.variance_scaling(2 * gain**2, "fan_in", "truncated_normal")


def _pooled(x: jax.Array, pool: int, pooling: str) -> jax.Array:
    height, width = (side // pool for side in x.shape[:2])
    blocks = x[: height * pool, : width * pool].reshape(height, pool, width, pool, -1)
    return x if pool == 1 else getattr(blocks, pooling)((1, 3))


NETWORKS = {
    "linear": Linear,
    "mlp": Mlp,
    "cnn": Cnn,
    "lenet5": LeNet5,
    "binary": Binary,
    "shel": Shel,
    "relu": Relu,
}
