"""The scattering transform of small images, as real matrix products, which a CPU runs faster than FFTs.

Hartley's transform is a real Fourier transform that is its own inverse. Every array here has its two spatial
axes first and the images last.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors.data.wavelets import wavelet_spectra, window

LANES = 8  # images at once: they fill a vector register, and their arrays stay in the cache

_FLIPS = ((1, 1), (-1, -1), (-1, 1), (1, -1))
# From a function at those flips to its parts ee, -oo, oe and eo, which are even or odd along each axis.
_PARITIES = np.array([[1, 1, 1, 1], [-1, -1, 1, 1], [1, -1, -1, 1], [1, -1, 1, -1]]) / 4

_product = partial(jnp.matmul, precision="highest")


def scatter_by_products(padded: jax.Array, scales: int, angles: int) -> jax.Array:
    """Scatter images [..., h, w] that have their borders already, to [..., paths, h', w']."""
    images = padded.reshape(-1, *padded.shape[-2:])
    groups = jnp.pad(images, [(0, -len(images) % LANES), (0, 0), (0, 0)]).reshape(
        -1, LANES, *images.shape[1:]
    )
    paths = jax.lax.map(lambda x: _paths(x.transpose(1, 2, 0), scales, angles).transpose(3, 2, 0, 1), groups)
    return jax.lax.collapse(paths, 0, 2)[: len(images)].reshape(*padded.shape[:-2], *paths.shape[2:])


def _paths(x: jax.Array, scales: int, angles: int) -> jax.Array:
    def average(u: jax.Array, level: int) -> jax.Array:
        return _separable(u, *(window(size, level, scales) for size in u.shape[:2]))

    first = [_modulus(_hartley(x), 0, j, angles) for j in range(scales)]
    orders = [average(x, 0)[:, :, None], *(average(u, j) for j, u in enumerate(first))]
    for j1, spectrum in enumerate(map(_hartley, first[:-1])):
        second = [average(_modulus(spectrum, j1, j2, angles), j2) for j2 in range(j1 + 1, scales)]
        orders.append(jax.lax.collapse(jnp.concatenate(second, axis=2).swapaxes(2, 3), 2, 4))
    return jnp.concatenate(orders, axis=2)


def _modulus(spectrum: jax.Array, level: int, scale: int, angles: int) -> jax.Array:
    """Return |u * psi| [h, w, angles, ...], sampled every 2^scale pixels where u was every 2^level.

    If u has the spectrum T, then u * psi has ee T(k, l) - oo T(-k, -l) + i (oe T(-k, l) + eo T(k, -l)), in
    the parts of psi's Fourier spectrum. Subsampling adds up the tiles of that.
    """
    (height, width), step = spectrum.shape[:2], 2 ** (scale - level)
    down, across = (np.arange(size).reshape(step, -1).T for size in (height, width))
    down, across = down[:, None, :, None], across[None, :, None, :]
    places = np.stack([(a * down) % height * width + (b * across) % width for a, b in _FLIPS], axis=2)
    shape = (*places.shape[:2], 2, -1)  # for each frequency, the terms of the real and the imaginary part
    flipped = wavelet_spectra(height, width, level, scale, angles).reshape(angles, -1)[:, places]
    parts = np.einsum("ps,ahwsij->ahwpij", _PARITIES, flipped).reshape(angles, *shape) / step
    terms = spectrum.reshape(height * width, -1)[places.reshape(shape)]
    z = _hartley(_product(np.moveaxis(parts, 0, 3).astype(np.float32), terms))
    return jnp.sqrt(z[:, :, 0] ** 2 + z[:, :, 1] ** 2).reshape(*shape[:2], angles, *spectrum.shape[2:])


def _hartley(u: jax.Array) -> jax.Array:
    phases = (2 * np.pi / size * np.outer(range(size), range(size)) for size in u.shape[:2])
    return _separable(u, *((np.cos(phase) + np.sin(phase)) / len(phase) ** 0.5 for phase in phases))


def _separable(u: jax.Array, down: NDArray[Any], across: NDArray[Any]) -> jax.Array:
    """Multiply the first axis by `down`, and the second by `across`."""
    rows = _product(down.astype(np.float32), u.reshape(len(u), -1)).reshape(len(down), u.shape[1], -1)
    each = np.broadcast_to(across.astype(np.float32), (len(down), *across.shape))
    return _product(each, rows).reshape(len(down), len(across), *u.shape[2:])
