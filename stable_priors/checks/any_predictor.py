"""The hold-out and transfer bounds, for predictors whose error rates are known.

An input is uniform on [0, 1], so an interval's length is the chance of falling in it.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stable_priors._runtime.keys import generator
from stable_priors.certificate import Certificate
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Coverage, Role
from stable_priors.methods.held_out import Transfer, bound_rate

ROWS = 200
PREDICTORS, GROUP = 16, 10
RISK = 0.2  # of each predictor that is held out, and of the certified one


def check(plan: Plan) -> Iterator[Coverage]:
    source = generator(plan.seed, "check any predictor")
    sample, fresh, draws = source.random((3, plan.repeats, ROWS))
    yield from _best_of_several(sample, plan.delta)
    yield from _groups(sample, plan.delta)
    yield from _transfer(sample, fresh, draws, plan.delta)


def _best_of_several(sample: NDArray[np.float64], delta: float) -> Iterator[Coverage]:
    """Each predictor errs on its own interval, and the one with the fewest errors is picked."""
    starts = np.linspace(0, RISK, PREDICTORS)  # they overlap, or the union would leave sampling no slack
    errors = np.min([((start <= sample) & (sample < start + RISK)).sum(1) for start in starts], axis=0)
    cases: dict[str, tuple[Role, int]] = {
        "hold-out": ("certified", PREDICTORS),
        "choice unpaid": ("control", 1),
    }
    for statement, (role, searched) in cases.items():
        bound = cache(lambda count, paid=searched: _counted(count, delta, paid).bound)
        bounds = np.array([*map(bound, errors.tolist())])
        yield Coverage.of(statement, f"the best of {PREDICTORS}", role, delta, errors / ROWS, RISK, bounds)


def _groups(sample: NDArray[np.float64], delta: float) -> Iterator[Coverage]:
    """All the rows of a group are one input."""
    errors = GROUP * (sample[:, : ROWS // GROUP] < RISK).sum(1)
    cases: dict[str, tuple[Role, NDArray[np.intp] | None]] = {
        "hold-out": ("certified", np.arange(ROWS) // GROUP),
        "groups ignored": ("control", None),
    }
    for statement, (role, groups) in cases.items():
        bound = cache(lambda count, groups=groups: _counted(count, delta, 1, groups).bound)
        bounds = np.array([*map(bound, errors.tolist())])
        yield Coverage.of(statement, f"groups of {GROUP}", role, delta, errors / ROWS, RISK, bounds)


def _transfer(
    sample: NDArray[np.float64], fresh: NDArray[np.float64], draws: NDArray[np.float64], delta: float
) -> Iterator[Coverage]:
    """Half of h's draws err below 2 RISK, and the rest never do. f always errs there.

    So f errs wherever h does, and the triangle inequality is an equality.
    """
    is_erring = draws < 1 / 2
    errors = (sample < RISK).sum(1)  # distributed as h's are
    differing: dict[str, tuple[Role, NDArray[np.bool_]]] = {
        "transfer": ("certified", (fresh < 2 * RISK) & ~is_erring),
        "one draw for all inputs": ("control", (fresh < 2 * RISK) & ~is_erring[:, :1]),
    }
    half = cache(lambda count: _counted(count, delta / 2))
    bound = cache(lambda errs, differs: Transfer(half(errs), half(differs)).bound)
    for statement, (role, marks) in differing.items():
        counts = marks.sum(1)
        bounds = np.array([*map(bound, errors.tolist(), counts.tolist())])
        yield Coverage.of(statement, "a random h", role, delta, (errors + counts) / ROWS, 2 * RISK, bounds)


def _counted(
    count: int, delta: float, searched: int = 1, groups: NDArray[np.intp] | None = None
) -> Certificate:
    return bound_rate(np.arange(ROWS) < count, delta, searched, groups)
