"""The two-dimensional Morlet scattering transform, to order 2."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.devices import is_cpu
from stable_priors.data.hartley import scatter_by_products
from stable_priors.data.wavelets import wavelet_spectra, window

_LONGEST_FOR_PRODUCTS = 40  # pixels a side, with the padding

BY_FOURIER = jax.make_user_context(False)  # under it, features are rounded as version 0.1 rounded them


@functools.partial(jax.jit, static_argnames=("scales", "angles"))
def scatter(images: jax.Array | NDArray[np.float32], scales: int = 2, angles: int = 8) -> jax.Array:
    """Scatter images [n, h, w] to [n, paths, h // 2^J, w // 2^J], or [n, h, w, c] to [n, c, paths, ...].

    With wavelets psi at J scales and L angles, and a Gaussian window phi (Bruna and Mallat 2013):

        S0 = x * phi
        S1 = |x * psi[j1, l1]| * phi
        S2 = ||x * psi[j1, l1]| * psi[j2, l2]| * phi,    j1 < j2

    That makes 1 + J L + J (J - 1) L^2 / 2 paths, sorted by order and then by (j1, l1, j2, l2). A modulus at
    scale j is sampled every 2^j pixels, and the result every 2^J. Borders are reflected. The filters'
    parameters and the layout are Kymatio's, so the two agree.
    """
    _check(images.shape, scales, angles)
    x = jnp.asarray(images, dtype=jnp.float32)
    x = _reflect(jnp.moveaxis(x, 3, 1) if x.ndim == 4 else x, 2**scales)
    is_small = isinstance(x.size, int) and max(x.shape[-2:]) <= _LONGEST_FOR_PRODUCTS
    if is_cpu() and scales > 1 and is_small and not BY_FOURIER.value:
        return scatter_by_products(x, scales, angles)

    x = x[..., None, :, :]
    first = [_modulus(jnp.fft.fft2(x), 0, j, angles)[..., 0, :, :, :] for j in range(scales)]
    orders = [_average(x, 0, scales), *(_average(u, j, scales) for j, u in enumerate(first))]
    for j1, u in enumerate(first[:-1]):
        spectrum = jnp.fft.fft2(u)
        second = [_average(_modulus(spectrum, j1, j2, angles), j2, scales) for j2 in range(j1 + 1, scales)]
        orders.append(jax.lax.collapse(jnp.concatenate(second, axis=-3), -4, -2))
    return jnp.concatenate(orders, axis=-3)


def _check(shape: tuple[int, ...], scales: int, angles: int) -> None:
    if len(shape) not in (3, 4):
        raise ValueError(f"Scattering needs images [h, w] or [h, w, c], but each row has shape {shape[1:]}.")
    if scales < 1 or angles < 1:
        raise ValueError(f"Scattering needs at least one scale and one angle, not {scales} and {angles}.")
    if min(shape[1:3]) < 2**scales:
        raise ValueError(
            f"Scattering at {scales} scales needs images at least {2**scales} pixels a side, with any "
            f"channels last, but each row has shape {shape[1:]}."
        )


def _reflect(x: jax.Array, stride: int) -> jax.Array:
    """Pad the last two axes to a multiple of the stride, with room for one spare output at each end."""
    extras = [2 * stride - size % stride for size in x.shape[-2:]]
    widths = [(0, 0)] * (x.ndim - 2) + [(extra // 2, extra - extra // 2) for extra in extras]
    return jnp.pad(x, widths, mode="reflect")


def _modulus(spectrum: jax.Array, level: int, scale: int, angles: int) -> jax.Array:
    """Return |u * psi| on a new axis of angles, sampled every 2^scale pixels where u was every 2^level."""
    height, width = spectrum.shape[-2:]
    wavelets = wavelet_spectra(height, width, level, scale, angles).astype(np.complex64)
    product = spectrum[..., None, :, :] * jax.lax.broadcast_to_rank(wavelets, spectrum.ndim + 1)
    # Subsampling a signal averages the tiles of its spectrum, which leaves a smaller transform to invert.
    step = 2 ** (scale - level)
    tiles = [tile for band in jnp.split(product, step, axis=-2) for tile in jnp.split(band, step, axis=-1)]
    z = jnp.fft.ifft2(functools.reduce(jnp.add, tiles))
    return jnp.sqrt(z.real**2 + z.imag**2) / len(tiles)


def _average(u: jax.Array, level: int, scales: int) -> jax.Array:
    """Return u * phi every 2^scales pixels, without the padding, where u is sampled every 2^level."""
    down, across = (window(size, level, scales) for size in u.shape[-2:])
    return jnp.einsum("...hw,ah,bw->...ab", u, down, across, precision="highest")
