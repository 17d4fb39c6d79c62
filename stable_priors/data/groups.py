"""A sample whose examples are groups of rows, such as the visits of one patient.

An example's loss is the mean over its rows. Monte Carlo and the posterior draw a row at random. Step t of a
descent sees row t of each group, going round it, so every proof of stability holds with groups for examples.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stable_priors._runtime.checksums import is_traced
from stable_priors._runtime.keys import generator
from stable_priors._runtime.meshes import off_mesh
from stable_priors._util.optional import known
from stable_priors.data.examples import group_codes
from stable_priors.data.sample import Sample
from stable_priors.data.trees import take


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _ByGroup:
    """Values that are stored row by row, and indexed by group."""

    values: Any
    starts: Any
    sizes: Any
    turn: Any  # which of its rows a group shows

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, groups: Any) -> Any:
        return take(self.values, self.starts[groups] + self.turn % self.sizes[groups])


class Groups(Sample):
    __slots__ = ()

    @classmethod
    def of(cls, rows: Sample, sizes: NDArray[Any]) -> "Groups":
        """Cut consecutive rows into groups of these sizes."""
        starts, sizes = (np.cumsum(sizes) - sizes).astype(np.int32), sizes.astype(np.int32)
        return cls(*(_ByGroup(values, starts, sizes, np.int32(0)) for values in rows))

    def take(self, examples: Any) -> Sample:
        return Sample(self.x[examples], self.y[examples])

    def at(self, step: Any) -> "Groups":
        return Groups(*(replace(part, turn=step) for part in self))

    def draw(self, examples: Any, key: Any) -> tuple[Sample, Any]:
        rows_key, key = jax.random.split(key)
        sizes = self.y.sizes[examples]
        return self.at(jax.random.randint(rows_key, sizes.shape, 0, sizes)).take(examples), key

    def subset(self, examples: Any) -> "Groups":
        return Groups.of(self.rows.take(self.members(examples)), np.asarray(self.y.sizes)[examples])

    @property
    def rows(self) -> Sample:
        return Sample(self.x.values, self.y.values)

    def with_rows(self, rows: Sample) -> "Groups":
        return Groups.of(rows, np.asarray(self.y.sizes))

    def members(self, examples: NDArray[np.intp]) -> NDArray[np.intp]:
        if is_traced((examples, self.y.sizes)):
            raise ValueError("groups differ in size, so they cannot be cut into parts under jit or vmap")
        starts, sizes = np.asarray(self.y.starts)[examples], np.asarray(self.y.sizes)[examples]
        return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())

    @property
    def shares(self) -> NDArray[np.float64]:
        sizes = np.asarray(self.y.sizes)
        return np.repeat(1 / sizes, sizes)

    def mean(self, values: NDArray[Any]) -> float:
        sums = np.add.reduceat(np.asarray(values, np.float64), np.asarray(self.y.starts))
        return float(np.mean(sums / np.asarray(self.y.sizes)))


@off_mesh
def grouped(rows: Sample, groups: Any, seed: int) -> Groups:
    """Gather rows by the name or number of each one's group."""
    if any(np.shape(leaf)[:1] != (rows.size,) for leaf in jax.tree.leaves(rows.x)):
        raise ValueError("every array of a sample needs one row for each of its labels")
    codes = known(group_codes(groups, rows.size))
    order, sizes = gathered(np.arange(rows.size), codes, generator(seed, "rows of a group"))
    return Groups.of(rows.take(order), sizes)


def gathered(
    rows: NDArray[np.intp], groups: NDArray[np.intp], random: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Order these rows group by group, at random within each, and return the groups' sizes too."""
    codes = pd.factorize(groups[rows], sort=True)[0]
    return rows[np.lexsort((random.random(len(groups))[rows], codes))], np.bincount(codes)
