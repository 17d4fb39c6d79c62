"""How many neighbours and examples to hold at once, given the memory that is free."""

import math
from dataclasses import dataclass, field

import jax

from stable_priors._runtime.memory import bytes_of, require_memory
from stable_priors._runtime.weights import size
from stable_priors.data.sample import Sample
from stable_priors.data.shards import share_of_a_device
from stable_priors.descent.chunks import chunk_size, numbers_per_example
from stable_priors.descent.plain import Descent
from stable_priors.models.tasks import Task

_MOST_HELD = 64  # neighbours on a device; S is retrained once for each such group
_WORKING_COPIES = 6  # of the weights, for a gradient that is being computed
_SCREENING_BYTES = 400  # for each example: its 16 scores, and their temporary copies
# On a CPU, a product is fastest while its weights and activations stay near the cache.
_CPU_LANES, _CPU_WEIGHTS, _CPU_NUMBERS = 16, 2**20, 2**27


@jax.tree_util.register_static
@dataclass(frozen=True)
class Layout:
    """Settings that change speed and memory, and the result only by rounding."""

    chunk: int  # examples in one product
    lanes: int  # neighbours in one product, on each device
    held: int  # neighbours whose state a device may hold
    work: float = field(default=math.inf, compare=False)  # of all the neighbours, as `compiled` takes it


def plan_layout(task: Task, sample: Sample, descent: Descent, snapshots: int) -> Layout:
    """Size the work from the free memory, or refuse. `snapshots` more copies of the weights are kept."""
    weights, numbers = bytes_of(task.initial), numbers_per_example(task)
    example = numbers * weights // size(task.initial)
    state = 2 * bytes_of(jax.eval_shape(Descent.start, descent, task))  # before and after a step
    data = share_of_a_device(bytes_of(sample)) + (sample.size * _SCREENING_BYTES if snapshots else 0)
    lane = _WORKING_COPIES * weights
    model = snapshots * weights + 2 * (state + lane + example)  # S and one neighbour, an example at a time
    advice = "lower data.examples (--examples)" if data > model else _smaller_model(snapshots)
    spare = require_memory(data + model, "measuring stability", advice) // 2  # these sizes are estimates

    batch = sample.size if descent.batches is None else descent.batches.shape[1]
    chunk = min(chunk_size(task), _power_of_two(spare // 4 // example))
    lanes = min(_MOST_HELD, _power_of_two(spare // 2 // (lane + state + min(chunk, batch) * example)))
    if jax.default_backend() == "cpu":
        cached = min(_CPU_WEIGHTS // size(task.initial), _CPU_NUMBERS // (min(chunk, batch) * numbers))
        lanes = min(lanes, _CPU_LANES, _power_of_two(cached))
    return Layout(chunk, lanes, max(lanes, min(_MOST_HELD, _power_of_two(spare // 4 // state))))


def _smaller_model(snapshots: int) -> str:
    smaller = "use a smaller model (model.hidden, model.channels)"
    return f'{smaller}, or neighbours.strategies = ["fresh", "flipped"]' if snapshots else smaller


def _power_of_two(limit: int) -> int:
    """Round down, to at least 1, so that small changes in the free memory seldom change the program."""
    return 1 << max(limit.bit_length() - 1, 0)
