"""What devices_job.py finds out about a sample that is dealt out to its devices."""

from dataclasses import replace
from unittest import mock

import jax
import numpy as np

import stable_priors as sp
from stable_priors._runtime.devices import place, spread
from stable_priors._runtime.parts import ITEMS, side_by_side
from stable_priors.data.shards import dealt
from stable_priors.descent.chunks import losses
from stable_priors.posterior import training
from tests.accelerators import accelerator
from tests.trajectory.walks import rewritten, small_walk, watched


def awkward(host=0):
    """Thirteen groups of unequal sizes, whose values any arithmetic would change."""
    reals = np.resize(np.array([-0.0, np.nan, 1e-42, -np.inf, 1 + host], np.float32), (31, 3))
    x = {"reals": reals, "mask": np.arange(31) % 3 == 0, "bytes": np.arange(225, 256, dtype=np.uint8)}
    return sp.data.Sample(x, np.arange(31, dtype=np.int32)).grouped(np.arange(31) ** 2 % 25 % 13)


def _read(examples, sample, key):
    drawn, key = sample.draw(examples, jax.random.fold_in(key, examples[0]))
    return sample.at(2).take(examples), drawn, jax.random.key_data(key)


def reads_the_first_hosts_bits():
    """Whether all devices ask for the same rows or each for its own."""
    plain, shards, key = awkward(), dealt(awkward(jax.process_index())), jax.random.key(0)
    asked = np.random.default_rng(0).integers(plain.size, size=(9, 8), dtype=np.int32)
    expected = jax.device_get(jax.jit(jax.vmap(_read, (0, None, None)))(asked, plain, key))
    together = jax.jit(_read, out_shardings=place(0).sharding)(*place((asked[0], shards, key)))

    def bits(rows, at=...):
        return [np.asarray(leaf)[at].tobytes() for leaf in jax.tree.leaves(rows)]

    return [bits(spread(_read, asked, shards, key)) == bits(expected), bits(together) == bits(expected, 0)]


def neighbours_ignore_their_folds():
    """Fold 0 lies on the first device alone, so the others pad it with rows of other folds."""
    first = np.arange(0, 100, 8)
    parts = [first, *np.array_split(np.setdiff1d(np.arange(100), first), 2)]
    walk = replace(small_walk(steps=2, local_steps=2), parts=parts)
    made, means, _ = watched(walk.take)
    unchanged = []
    for part in parts:
        other = replace(walk, sample=rewritten(part, np.nan))
        replayed = watched(lambda other=other: other.retrace(made.releases))[1]
        unchanged.append((replayed == means).all((0, 2)).tolist())
    return {"unchanged": unchanged, "means": means.tolist()}


def work_of_a_device():
    """A device's operations and bytes, with an accelerator's convolutions. A loop's body counts once."""
    x = np.zeros((4096, 12, 12), np.float32)
    sample, devices = sp.data.Sample(x, np.arange(4096, dtype=np.int32) % 2), jax.device_count()

    def cost(function, *arguments):
        program = jax.jit(function).lower(*arguments).compile()
        return program.cost_analysis()["flops"], program.memory_analysis().argument_size_in_bytes

    def gradient(weights, task, batch):
        return jax.grad(lambda weights: losses(task, weights, batch).sum())(weights)

    def step(chunk):
        with mock.patch.object(training, "chunk_on_cpu", lambda _: chunk):
            return cost(lambda state, trainer: trainer.step(state, trainer.sample)[0], state, trainer)

    with accelerator(1):
        task = sp.models.task("cnn", sample, channels=[8, 8], dense=2)
        trainer = sp.posterior.trainer(task, sample, sp.priors.data_free(task, sample, sigma=0.1))
        trainer = place(replace(trainer, sample=dealt(sample), devices=devices, batch_size=1024))
        state = jax.eval_shape(training.started, trainer)
        each = place(jax.tree.map(lambda leaf: np.stack([leaf] * 8), task.initial), ITEMS)
        shared = place((task, sample.take(slice(64))))
        kernels = cost(lambda *arguments: side_by_side(gradient, *arguments), each, *shared)
        return {"rows": step(1024), "chunks": step(128), "kernels": kernels}
