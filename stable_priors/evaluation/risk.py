"""Monte Carlo risk, and the randomised predictor that it is about.

Draw number i uses the key `fold_in(key, i)`, so no two draws share randomness, and the result does not
depend on how the draws are cut into chunks or spread over devices.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.checksums import is_tracing
from stable_priors._runtime.devices import spread, spread_rounds, widening
from stable_priors._runtime.keys import stream
from stable_priors._runtime.programs import BRIEF, padded
from stable_priors._runtime.weights import add
from stable_priors.bounds.numerics import Real
from stable_priors.bounds.rules import Statistic
from stable_priors.certificate import Risk
from stable_priors.data.sample import Sample
from stable_priors.data.shards import held
from stable_priors.descent.chunks import chunk_size, numbers_per_example
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.protocols import Posterior
from stable_priors.models.aggregate import SignTask, class_log_probabilities
from stable_priors.models.tasks import Task

_BLOCK_ROWS = 2**14  # score about this many rows, however few the draws
_NORMALS_AT_ONCE = 2**20  # on a CPU, to stay near the cache
_DRAWS_AT_ONCE, _BLOCKS_AT_ONCE = 2**15, 2**12
_FEWEST_ROWS = 32  # in one product, when passes over the sample run side by side
_LANES = 32  # passes side by side, where a few too many cost nothing
_NUMBERS_PER_NORMAL = 8
_KEYS = 2**32  # that `fold_in` can tell apart

jax.tree_util.register_static(Statistic)


class Measurement(NamedTuple):
    mean: Real
    draws: int | None  # None if it is exact


def rounded(measured: Measurement) -> Risk:
    return Risk(*measured) if measured.draws else Risk.exact(measured.mean)


def monte_carlo_risk(
    task: Task,
    sample: Sample,
    posterior: Posterior,
    draws: int,
    key: jax.Array,
    folds: list[Any] | None = None,
    statistic: Statistic | None = None,
) -> Measurement:
    """Score independent draws from the posterior, so that the expected mean is its risk on the sample.

    Each draw is scored on one example, in whole passes over the sample. Where draws are dear, each is
    scored on an equal block of rows picked uniformly at random. A fixed predictor's risk is exact.

    Given `folds`, a posterior that has a part for each is scored fold by fold, as its bound needs. That is
    not its risk on S, which the other folds' priors have seen. A `statistic` replaces the loss.
    """
    if posterior.is_fixed:
        rounds = _rounds(score_row, sample.rows, task, posterior, key, statistic, width=chunk_size(task))
        values = list(rounds)
        return Measurement(
            values[0].mean() if is_tracing(values) else sample.mean(np.concatenate(values)), None
        )
    if statistic is None and (blocks := posterior.draws_in_blocks(task, draws)):
        return Measurement(_mean_over_blocks(task, sample, posterior, blocks, key), blocks)
    passes, parts = -(-draws // sample.size), folds and posterior.by_fold()
    if parts and folds:
        total = sum(
            _sum_over_passes(
                task, sample.subset(rows), part, passes, jax.random.fold_in(key, fold), statistic
            )
            for fold, (part, rows) in enumerate(zip(parts, folds, strict=True))
        )
    else:
        total = _sum_over_passes(task, sample, posterior, passes, key, statistic)
    return Measurement(total / (passes * sample.size), passes * sample.size)


def exact_risk(task: Task, sample: Sample, fixed: Posterior) -> Real:
    """Return the mean loss of a posterior that draws nothing."""
    assert fixed.is_fixed
    return monte_carlo_risk(task, sample, fixed, 1, stream(0, "unused")).mean


def draw_outputs(task: Task, x: Any, posterior: Posterior, key: jax.Array) -> NDArray[Any]:
    """Return each row's outputs under its own fresh draw of the weights."""
    items = (np.arange(len(jax.tree.leaves(x)[0]), dtype=np.uint32), x)
    return spread(_predict, items, task, posterior.prepared(task), key, width=draws_at_once(task, posterior))


def aggregate_outputs(task: SignTask, x: Any, posterior: Posterior, sizes: tuple[int, ...]) -> NDArray[Any]:
    """Return the mean of a sign network's output over a Gaussian posterior, for each row, with no draws."""
    parts = posterior.by_fold()
    each = [spread(_aggregate, x, task, part, width=chunk_size(task)) for part in parts or [posterior]]
    return np.average(each, axis=0, weights=sizes) if parts else each[0]


def value_at(statistic: Statistic | None, task: Task, posterior: Any, key: jax.Array, x: Any, y: Any) -> Any:
    """Return the loss of one draw on one row, or else the statistic of its draws, infinite if above 1."""
    if statistic is None:
        return task.certified_loss(posterior.draw_logits(task, key, x), y)
    outputs = jax.vmap(lambda key: posterior.draw_logits(task, key, x))(
        jax.random.split(key, statistic.draws)
    )
    losses = jax.vmap(task.certified_loss, (0, None))(outputs, y).astype(jnp.float32)
    value = jnp.asarray(statistic.of(losses, outputs, y), jnp.float32).reshape(())
    return jnp.where(value > 1 + 1e-6, jnp.inf, jnp.clip(jnp.nan_to_num(value, nan=1), 0, 1))


def _sum_over_passes(
    task: Task, sample: Sample, posterior: Posterior, passes: int, key: jax.Array, statistic: Statistic | None
) -> Real:
    """Sum the loss of draw i on row i mod m, over whole passes.

    Several passes run side by side, and share whatever comes before the model's first noise.
    """
    require_keys(passes * sample.size)
    at_once = draws_at_once(task, posterior, _DRAWS_AT_ONCE)
    groups = -(-passes // max(at_once // _FEWEST_ROWS, 1))
    lanes, m = -(-passes // groups), sample.size
    width, count, each = min(at_once // lanes, chunk_size(task)), groups * m, _work(task, posterior)
    if _LANES * m * each <= 4 * BRIEF and at_once >= _LANES:  # then every nearby m gets the same shapes
        lanes, sample, width = _LANES, padded(sample), min(at_once // _LANES, chunk_size(task))
        count = width * -(-m * -(-passes // lanes) // width)
    sizes = np.arange(lanes, dtype=np.uint32), np.uint32(passes), np.uint32(m)
    shared = task, held(sample), posterior.prepared(task), key, *sizes, statistic
    work = max(passes * m * each, 2 * BRIEF)  # so that the few draws of a test share the program
    return _total(
        _score_example, np.arange(count, dtype=np.uint32), *shared, width=width, threads=2, work=work
    )


def _mean_over_blocks(task: Task, sample: Sample, posterior: Posterior, draws: int, key: jax.Array) -> Real:
    require_keys(draws)
    indices, block = np.arange(draws, dtype=np.uint32), np.zeros(-(-_BLOCK_ROWS // draws), np.int32)
    rows = chunk_size(task, _BLOCKS_AT_ONCE)
    width = max(min(draws_at_once(task, posterior, _BLOCKS_AT_ONCE), rows // len(block)), 1)
    work = draws * _work(task, posterior, len(block))
    shared = task, held(padded(sample)), posterior, key, block, np.int32(sample.size)
    return _total(_score_block, indices, *shared, width=width, work=work) / (draws * len(block))


def _work(task: Task, posterior: Posterior, rows: int = 1) -> int:
    """About how many numbers it takes to score one draw on this many rows."""
    return rows * numbers_per_example(task) + _NUMBERS_PER_NORMAL * posterior.normals(task)


def require_keys(draws: int) -> None:
    if draws > _KEYS:
        raise ValueError(f"risk.draws asks for {draws:,} draws, but only {_KEYS:,} can be independent")


def _total(*arguments: Any, **how: Any) -> Real:
    rounds = _rounds(*arguments, **how)
    return sum(
        float(part.sum(dtype=np.float64)) if isinstance(part, np.ndarray) else part.sum() for part in rounds
    )


def _rounds(score: Callable[..., Any], items: Any, *shared: Any, width: int, **how: Any) -> Any:
    """Score the items round by round on every device, or in one program under a user's `jit` or `vmap`."""
    if not is_tracing((items, shared)):
        return spread_rounds(score, items, *shared, width=width, label="Monte Carlo", **how)
    placed = jax.tree.map(jnp.asarray, shared)
    return [jax.lax.map(lambda item: score(item, *placed).astype(jnp.float32), items, batch_size=width)]


@jax.default_matmul_precision("highest")
def _score_example(
    item: jax.Array,
    task: Task,
    sample: Sample,
    posterior: Any,
    key: jax.Array,
    lanes: jax.Array,
    passes: jax.Array,
    m: jax.Array,
    statistic: Statistic | None,
) -> jax.Array:
    """Score one of the first m rows in each pass of one group. Lanes beyond the last pass score 0."""
    group, row = jnp.divmod(item, m)

    def score(number: jax.Array) -> jax.Array:
        (x, y), weights_key = sample.draw(row, jax.random.fold_in(key, number * m + row))
        value = value_at(statistic, task, posterior, weights_key, x, y)
        return jnp.where(number < passes, value, jnp.zeros_like(value))

    return jax.vmap(score)(group * len(lanes) + lanes)


@jax.default_matmul_precision("highest")
def _score_block(
    index: jax.Array,
    task: Task,
    sample: Sample,
    posterior: Posterior,
    key: jax.Array,
    block: jax.Array,
    m: jax.Array,
) -> jax.Array:
    weights_key, rows_key = jax.random.split(jax.random.fold_in(key, index))
    (x, y), weights_key = sample.draw(jax.random.randint(rows_key, block.shape, 0, m), weights_key)
    weights = posterior.draw_weights(task, weights_key)
    return jax.vmap(lambda x, y: task.certified_loss(task.apply(weights, x), y))(x, y)


@jax.default_matmul_precision("highest")
def score_row(row: Sample, task: Task, posterior: Posterior, key: jax.Array, statistic: Any) -> jax.Array:
    return value_at(statistic, task, posterior, key, *row)


@jax.default_matmul_precision("highest")
def _predict(item: tuple[jax.Array, Any], task: Task, posterior: Any, key: jax.Array) -> jax.Array:
    index, x = item
    return posterior.draw_logits(task, jax.random.fold_in(key, index), x)


@jax.default_matmul_precision("highest")
def _aggregate(x: jax.Array, task: SignTask, posterior: Gaussian) -> jax.Array:
    negative, positive = class_log_probabilities(add(task.initial, posterior.mean), posterior.scale, x)
    return jnp.tanh((positive - negative) / 2)  # the difference of two probabilities that sum to 1


def draws_at_once(task: Task, posterior: Posterior, most: int = 1024) -> int:
    """How many draws to make at once."""
    normals = _NORMALS_AT_ONCE * widening()
    return int(np.clip(normals // posterior.normals(task), 1, chunk_size(task, most)))
