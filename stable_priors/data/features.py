"""Fixed feature maps, fitted on a set-aside slice of unlabelled rows and applied to each row on its own."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stable_priors._runtime.devices import fetched, widening
from stable_priors._runtime.memory import joined
from stable_priors._util.optional import known
from stable_priors._util.progress import track
from stable_priors._util.room import require_bytes
from stable_priors.data.arranging import arranged, single_rows
from stable_priors.data.encoding import Encoding, as_rows
from stable_priors.data.forms import Form
from stable_priors.data.hartley import LANES
from stable_priors.data.images import deskew, require_grey_images
from stable_priors.data.pca import whitening_projection
from stable_priors.data.scattering import BY_FOURIER, scatter
from stable_priors.data.table import Table
from stable_priors.settings.tables import FeatureSettings

FITTED = ("scale", "standardise", "pca", "scattering")

_CHUNK_VALUES = 2**15  # input values in a chunk: few enough for the work on them to stay in a CPU's cache
_MAX_CHUNK_ROWS = 256
_FEWEST_SET_ASIDE, _FEWEST_GROUPS_SET_ASIDE, _MOST_SET_ASIDE = 20, 5, 3000
_MOST_ANCHORS = 4096
_KERNEL = "kernel_"  # starts the names of the kernel stage's arrays
_BEFORE = ("table", "origin", "unit")  # the arrays that act before float32
_BLURRED = 2**12  # an input this many times its own deviation keeps under 12 bits of it in float32
_FAINTEST = 1e-15  # a deviation whose square float32 still holds
_LONG_INPUT = 100  # chunks, beyond which progress is shown

Rows = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """A map from raw inputs to features, which its fields determine. Without a `form` they are float32.

    With v a flattened row, or for `scattering` the signed square root of its scattering coefficients:

        none               the row itself, in its own shape or in `form`
        unit               unit(v)
        scale              (v - mean) / std
        standardise        unit((v - mean) / std)
        pca, scattering    unit((v - mean) @ projection)

    where unit(v) = v / ||v||, and unit(0) = 0. A table is first made into numbers by its `encoding`. Where
    float32 would blur an input's variation, its `origin` is taken off first, and it is divided by its `unit`.

    A kernel stage then takes that unit vector u to k / sqrt(sum k), where k_j = exp(kernel (<u, a_j> - 1))
    and the anchors a_j are set-aside rows, and maps this as `pca` does.
    """

    settings: FeatureSettings
    arrays: dict[str, NDArray[Any]]
    form: Form | None = None  # of whole numbers or nested arrays that reach the model as they are

    @property
    def encoding(self) -> Encoding | None:
        return Encoding.from_array(self.arrays["table"]) if "table" in self.arrays else None

    def __call__(self, x: ArrayLike | Table) -> Any:
        rows = arranged(as_rows(x, self.encoding), self.settings.channels_first, self.settings.divisor)
        if self.form:
            return self.form.unpack(rows)
        return self._mapped(single_rows(rows, self.arrays), _in_chunks)

    def traced(self, rows: jax.Array) -> jax.Array:
        """Map float32 rows that are encoded, arranged and centred already, under `jit` and in one batch."""
        return self._mapped(rows, lambda function, rows: function(rows))

    def _mapped(self, rows: Any, by_rows: Callable[[Callable[[Any], Any], Any], Any]) -> Any:
        if self.settings.kind == "none":
            return rows
        if self.settings.kind == "scale":
            mean, std = self.arrays["mean"], self.arrays["std"]
            return (rows.reshape(rows.shape[0], len(mean)) - mean[None]) / std[None]
        arrays = jax.device_put({name: array for name, array in self.arrays.items() if name not in _BEFORE})
        units = by_rows(lambda chunk: _normalise(_vectors(self.settings, chunk), arrays), rows)
        if not (sharpness := self.settings.kernel):
            return units
        last = {name.removeprefix(_KERNEL): a for name, a in arrays.items() if name.startswith(_KERNEL)}
        return by_rows(lambda chunk: _normalise(_likeness(chunk, last["anchors"], sharpness), last), units)


def fit_features(settings: FeatureSettings, x_aside: ArrayLike | Table, recentre: bool = True) -> FeatureMap:
    """Fit a feature map on rows that the bound does not count. Kinds outside `FITTED` ignore the rows.

    Without `recentre`, the map gets no origin, whatever the rows.
    """
    if settings.kind != "scattering" and (settings.deskew or settings.pixel_power != 1):
        raise ValueError(f"features.deskew and features.pixel_power need scattering, not '{settings.kind}'.")
    if settings.kernel and settings.kind not in ("standardise", "pca", "scattering"):
        raise ValueError(f"features.kernel follows standardise, pca or scattering, not '{settings.kind}'.")
    if settings.kind in ("none", "unit"):
        return FeatureMap(settings, {})
    if settings.kind not in FITTED:
        raise ValueError(f"Unknown features '{settings.kind}': choose from none, unit, {', '.join(FITTED)}.")
    encoding = Encoding.fit(x_aside) if isinstance(x_aside, Table) else None
    rows = arranged(as_rows(x_aside, encoding), settings.channels_first, settings.divisor)
    if len(rows) < 2:
        raise ValueError(f"'{settings.kind}' features need at least 2 set-aside rows, not {len(rows)}.")
    if not np.isfinite(rows).all():
        raise ValueError(f"'{settings.kind}' features cannot be fitted on rows that hold NaN or infinity.")

    origin = _fit_origin(rows, settings) if recentre else {}
    raw = _in_chunks(functools.partial(_vectors, settings), single_rows(rows, origin))
    require_bytes("fitting the features", 2 * raw.nbytes, "lower features.set_aside")
    vectors = raw.astype(np.float64)
    mean = vectors.mean(axis=0)
    vectors -= mean
    if settings.kind in ("scale", "standardise"):
        stretched = encoding.is_number if encoding else 1  # a rare category is not
        std = vectors.std(axis=0) * stretched
        arrays = {"mean": mean, "std": np.where(std > 0, std, 1.0)}
    else:
        arrays = {
            "mean": mean,
            "projection": whitening_projection(vectors, known(settings.components), settings.whitening),
        }
    fitted = _single(arrays)
    if settings.kernel:
        fitted |= _fit_kernel(settings, np.asarray(_normalise(raw[:_MOST_ANCHORS], fitted)))
    return FeatureMap(settings, fitted | origin | ({"table": encoding.to_array()} if encoding else {}))


def default_set_aside(examples: int, are_groups: bool = False) -> int:
    """How many examples the slice gets."""
    return min(
        max(examples // 20, _FEWEST_GROUPS_SET_ASIDE if are_groups else _FEWEST_SET_ASIDE), _MOST_SET_ASIDE
    )


def _fit_origin(rows: NDArray[Any], settings: FeatureSettings) -> dict[str, NDArray[np.float64]]:
    """Find the inputs, such as times in seconds, that need float64 until they are centred and scaled."""
    if settings.kind == "scattering":
        return {}
    mean, deviation = rows.mean(0, np.float64), rows.std(0, np.float64)
    varies = np.ptp(rows, axis=0) > 0
    blurred = varies & (np.abs(mean) > _BLURRED * deviation)
    faint = varies & (deviation > 0) & (deviation < _FAINTEST) & (settings.kind != "pca")
    if not (blurred | faint).any():
        return {}
    return {"origin": np.where(blurred, mean, 0), "unit": np.where(faint, deviation, 1)}


def _fit_kernel(settings: FeatureSettings, anchors: Rows) -> dict[str, Rows]:
    """Kernel PCA, with the kernel divided by the square root of each side's sum over the anchors."""
    likeness = np.asarray(_likeness(anchors, anchors, known(settings.kernel)), np.float64)
    mean, roots = likeness.mean(axis=0), likeness.sum(axis=1)
    # A kernel matrix's deviations are the squares of those in the kernel's own feature space.
    whitening = (1 + settings.kernel_whitening) / 2
    projection = whitening_projection((likeness - mean) / roots, settings.kernel_components, whitening)
    arrays = {"anchors": anchors, "mean": mean, "projection": projection / roots[:, None]}
    return {_KERNEL + name: array for name, array in _single(arrays).items()}


def _single(arrays: dict[str, NDArray[Any]]) -> dict[str, Rows]:
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _in_chunks(function: Callable[[Rows], jax.Array | Rows], rows: Rows) -> Rows:
    """Apply a row-wise function to chunks whose shape, padded with zeros, depends only on that of a row."""
    values, wider = max(math.prod(rows.shape[1:]), 1), widening()
    size = min(max(_CHUNK_VALUES * wider // values, 1), _MAX_CHUNK_ROWS * wider)
    size = size if BY_FOURIER.value else size // LANES * LANES or size

    def apply(start: int) -> jax.Array | Rows:
        part = rows[start : start + size]
        chunk = np.zeros((size, *rows.shape[1:]), dtype=np.float32)
        chunk[: len(part)] = part
        return function(chunk)

    starts = range(0, max(len(rows), 1), size)  # an empty input still learns its width from one chunk
    shown: Iterable[int] = track(starts, "Features") if len(starts) > _LONG_INPUT else starts
    chunks = zip(shown, fetched(apply, starts, -1, 4 * size * values), strict=True)
    return joined((chunk[: len(rows) - start] for start, chunk in chunks), len(rows), "the feature map")


def _vectors(settings: FeatureSettings, chunk: Rows) -> jax.Array | Rows:
    """Apply the part of the map that fits nothing."""
    if settings.kind == "scattering":
        if settings.deskew:
            require_grey_images(chunk.shape[1:], "features.deskew")
        roots: jax.Array = _root_scattering(
            chunk, known(settings.scales), settings.angles, settings.deskew, settings.pixel_power
        )
        return roots
    return chunk.reshape(chunk.shape[0], -1)


@functools.partial(jax.jit, static_argnames=("scales", "angles", "straighten", "power"))
def _root_scattering(
    images: jax.Array, scales: int, angles: int, straighten: bool, power: float
) -> jax.Array:
    images = _signed_power(jax.vmap(deskew)(images) if straighten else images, power)
    coefficients = scatter(images, scales, angles).reshape(images.shape[0], -1)
    return _signed_power(coefficients, 0.5)  # order 0 has the image's own sign


def _signed_power(values: jax.Array, power: float) -> jax.Array:
    if power == 1:
        return values
    return jnp.sign(values) * (jnp.sqrt(jnp.abs(values)) if power == 0.5 else jnp.abs(values) ** power)


@jax.jit
def _likeness(units: jax.Array, anchors: jax.Array, sharpness: float) -> jax.Array:
    kernel = jnp.exp(sharpness * (jnp.matmul(units, anchors.T, precision="highest") - 1))
    return kernel / jnp.sqrt(kernel.sum(axis=1, keepdims=True))


@jax.jit
def _normalise(vectors: jax.Array, arrays: dict[str, jax.Array]) -> jax.Array:
    """Apply whichever fitted arrays there are, and scale each row to unit norm."""
    if "mean" in arrays:
        if (found := vectors.shape[1]) != (fitted := len(arrays["mean"])):
            raise ValueError(
                f"These rows give {found} values each, but the features were fitted on {fitted}."
            )
        vectors = vectors - arrays["mean"][None]
    if "std" in arrays:
        vectors = vectors / arrays["std"][None]
    if "projection" in arrays:
        vectors = jnp.matmul(vectors, arrays["projection"], precision="highest")
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing.
    largest = jnp.abs(vectors).max(axis=1, keepdims=True)
    vectors = vectors / jnp.where(largest > 0, largest, 1)
    return vectors / jnp.where(largest > 0, jnp.linalg.norm(vectors, axis=1, keepdims=True), 1)
