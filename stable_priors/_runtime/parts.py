"""Split the work inside one program over the devices."""

from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

ITEMS = "items"


class Parts(NamedTuple):
    """A pytree of arrays whose leading axis is cut among the devices."""

    stacked: Any

    @property
    def own(self) -> Any:
        """Inside `on_each_device`, this device's one entry."""
        return jax.tree.map(itemgetter(0), self.stacked)


def is_parts(node: Any) -> bool:
    return isinstance(node, Parts)


@cache
def sharding(*axes: str | None) -> NamedSharding:
    """Split an array over all the devices along the axis marked `ITEMS`, or along none."""
    mesh = Mesh(np.array(jax.devices()), (ITEMS,), axis_types=(AxisType.Auto,))
    return NamedSharding(mesh, PartitionSpec(*axes))


def split(values: Any) -> Any:
    """Split the leading axis of these arrays, and leave it to the compiler to split the work on them."""
    return jax.lax.with_sharding_constraint(values, sharding(ITEMS))


def on_each_device(function: Callable[..., Any], *arguments: Any, axis: str | None = None) -> Any:
    """Call `function` on each device, which sees only its own piece of any `Parts`.

    All must return the same, as after `total`, unless their results are joined along `axis`. `function` must
    close over no traced array, and must reach each collective equally often on every device.
    """
    specs = jax.tree.map(lambda node: PartitionSpec(*[ITEMS] * is_parts(node)), arguments, is_leaf=is_parts)
    joined = PartitionSpec(axis) if axis else PartitionSpec()
    # With that check on, JAX would sum the gradients of shared weights over the devices unasked.
    return jax.shard_map(function, mesh=sharding().mesh, in_specs=specs, out_specs=joined, check_vma=False)(
        *arguments
    )


def side_by_side(function: Callable[..., Any], items: Any, *shared: Any) -> Any:
    """`vmap` over `items`, of which each device takes an equal number.

    The compiler alone would not split convolutions that have a kernel for each item.
    """

    def mapped(items: Parts, *shared: Any) -> Any:
        return jax.vmap(lambda item: function(item, *shared))(items.stacked)

    if jax.device_count() == 1:
        return mapped(Parts(items), *shared)
    return on_each_device(mapped, Parts(items), *shared, axis=ITEMS)


def is_on_each_device() -> bool:
    return ITEMS in jax.sharding.get_abstract_mesh().manual_axes


def total(values: Any) -> Any:
    """Inside `on_each_device`, add up every device's arrays."""
    return jax.lax.psum(values, ITEMS)


def gathered(array: jax.Array) -> jax.Array:
    """Inside `on_each_device`, stack every device's array."""
    if jnp.issubdtype(array.dtype, jax.dtypes.prng_key):  # `all_gather` cannot lower keys
        return jax.random.wrap_key_data(gathered(jax.random.key_data(array)), impl=jax.random.key_impl(array))
    return jax.lax.all_gather(array, ITEMS)


def local(values: Any) -> Any:
    """Return this host's first copy of results that every device holds whole, without waiting for them."""
    return jax.tree.map(lambda leaf: leaf.addressable_data(0), values)
