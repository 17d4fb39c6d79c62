"""A sample that is dealt out to the devices, so that none has to hold all of it."""

from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.checksums import is_tracing
from stable_priors._runtime.memory import bytes_of, capacity
from stable_priors._runtime.parts import (
    ITEMS,
    Parts,
    gathered,
    is_on_each_device,
    on_each_device,
    sharding,
    split,
    total,
)
from stable_priors.data.sample import Sample
from stable_priors.hosts import as_on_first_host

_MOST_COPIED = 1 / 8  # of a device's memory


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shards:
    """Stands for a sample inside a program. Of n devices, number i mod n holds example i, at place i // n."""

    parts: Parts  # of a sample, padded to one length
    size: int = field(metadata={"static": True})
    step: Any = 0

    def at(self, step: Any) -> Self:
        return replace(self, step=step)

    def take(self, examples: Any) -> Sample:
        return self.draw(examples, None)[0]

    def draw(self, examples: Any, key: Any) -> tuple[Sample, Any]:
        examples = jnp.arange(self.size)[examples] if isinstance(examples, slice) else jnp.asarray(examples)
        if is_on_each_device():  # where each device asks for other examples
            found = jax.vmap(_fetched, (None, 0, 0))(self, *jax.tree.map(gathered, (examples, key)))
            return jax.tree.map(itemgetter(jax.lax.axis_index(ITEMS)), found)
        rows, key = on_each_device(_fetched, self, examples, key)
        return split(rows) if examples.ndim else rows, key


def _fetched(shards: Shards, examples: jax.Array, key: Any) -> tuple[Sample, Any]:
    """Each device reads the examples that it holds. Their bits are added to zeros, so none changes."""
    own, (places, holders) = shards.parts.own.at(shards.step), jnp.divmod(examples, jax.device_count())
    rows, key = (own.take(places), None) if key is None else own.draw(places, key)
    is_own = holders.astype(jnp.int32) == jax.lax.axis_index(ITEMS)

    def from_its_holder(leaf: jax.Array) -> jax.Array:
        kept = jnp.expand_dims(is_own, range(is_own.ndim, leaf.ndim))
        return total(jnp.where(kept, leaf.view(f"u{leaf.dtype.itemsize}"), 0)).view(leaf.dtype)

    return jax.tree.map(from_its_holder, rows), key


def dealt(sample: Sample) -> Shards:
    """Deal out the first host's sample. A group stays whole. All hosts must call this together."""
    count, every = jax.device_count(), jax.tree.map(np.asarray, sample)
    parts = [as_on_first_host(every.subset(slice(device, None, count))) for device in range(count)]

    def stacked(*leaves: Any) -> jax.Array:
        shape = max(map(np.shape, leaves))

        def of_device(index: Any) -> Any:
            leaf = np.asarray(leaves[index[0].start or 0])
            missing = [(0, whole - own) for whole, own in zip(shape, leaf.shape, strict=True)]
            return (leaf if leaf.shape == shape else np.pad(leaf, missing))[None]

        return jax.make_array_from_callback((count, *shape), sharding(ITEMS), of_device)

    return Shards(Parts(jax.tree.map(stacked, *parts)), sample.size)


def held(sample: Any) -> Any:
    """Return what a program should read a sample from: itself, unless that is too large to copy."""
    if (
        isinstance(sample, Shards)
        or share_of_a_device(size := bytes_of(sample)) == size
        or is_tracing(sample)
    ):
        return sample
    return dealt(sample)


def share_of_a_device(size: int) -> int:
    """How many bytes of a sample each device holds."""
    return size if size <= _MOST_COPIED * capacity() else -(-size // jax.device_count())
