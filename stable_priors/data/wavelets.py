"""The filters of the scattering transform."""

import numpy as np
from numpy.typing import NDArray

_WIDTH = 0.8  # of the finest wavelet's envelope, in pixels
_FREQUENCY = 3 * np.pi / 4  # of the finest wavelet, in radians per pixel
_ALIASES = 2 * np.pi * np.arange(-3, 4, dtype=np.float64)  # sampling repeats a spectrum at these shifts


def _frequencies(size: int, level: int) -> NDArray[np.float64]:
    """Return the frequencies of samples 2^level pixels apart, with their aliases: [size, aliases]."""
    return np.add.outer(2 * np.pi * np.fft.fftfreq(size, d=2**level), _ALIASES)


def wavelet_spectra(height: int, width: int, level: int, scale: int, angles: int) -> NDArray[np.float32]:
    """Return the spectra [angles, height, width] of the Morlet wavelets at one scale.

        psi(omega) = g(omega - xi) - beta g(omega)

    g is a Gaussian, narrower across xi as the angles grow in number, and beta makes psi(0) = 0.
    """
    sigma, xi, aspect = _WIDTH * 2**scale, _FREQUENCY / 2**scale, angles / 4
    down, across = _frequencies(height, level)[:, None, :, None], _frequencies(width, level)[None, :, None, :]

    def morlet(theta: float) -> NDArray[np.float64]:
        along = down * np.cos(theta) + across * np.sin(theta)
        normal = across * np.cos(theta) - down * np.sin(theta)
        wave, envelope = (
            np.exp(-(sigma**2) * ((along - centre) ** 2 + (aspect * normal) ** 2) / 2).sum(axis=(2, 3))
            for centre in (xi, 0)
        )
        return np.asarray(wave - wave[0, 0] / envelope[0, 0] * envelope)

    return np.array([morlet(np.pi * (angles // 2 - 1 - k) / angles) for k in range(angles)], dtype=np.float32)


def window(size: int, level: int, scales: int) -> NDArray[np.float32]:
    """Return the matrix [outputs, size] that blurs one axis with phi, subsamples it and drops its padding."""
    sigma, step = _WIDTH * 2 ** (scales - 1), 2 ** (scales - level)
    phi = np.fft.ifft(np.exp(-((sigma * _frequencies(size, level)) ** 2) / 2).sum(axis=1)).real
    return np.array([np.roll(phi, centre) for centre in range(step, size - step, step)], dtype=np.float32)
