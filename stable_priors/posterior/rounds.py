"""Take many steps of a posterior's training, and move the variances of its large hidden layers only in some.

A variance for each weight doubles a step's matrix products. But a unit's variance is a sum over many weights,
so it changes slowly, and each weight's part has a far less noisy gradient than that weight's mean has. So the
first step of a round trains everything, and the others hold those variances, in a form of low rank.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from stable_priors._runtime.weights import Weights
from stable_priors.bounds.numerics import Real
from stable_priors.distributions.table import FAMILIES
from stable_priors.models.aggregate import SignTask
from stable_priors.models.noise import Squares, noisy_model
from stable_priors.posterior.families import Diagonal
from stable_priors.posterior.training import State, Trainer, Variables

_ROUND = 16  # steps
_LARGE = 2**17  # weights in an array; fewer do not repay the compiling of a second kind of step
_STRIDE = math.sqrt(_ROUND)  # lengthens a step of the held variances, which get so few


def advance(trainer: Trainer, state: State, first: Any, last: Any) -> State:
    """Take the steps from `first` up to `last`."""
    held = _held_arrays(trainer)
    if not any(jax.tree.leaves(held)):
        return _steps(trainer, state, first, last)

    def whole_step(_: jax.Array, state: State) -> State:
        moved = trainer.step(state, trainer.sample)[0]
        return _merged(held, lambda old, new: old + _STRIDE * (new - old), state, moved, with_moments=False)

    def one_round(number: jax.Array, state: State) -> State:
        start, end = number * _ROUND, jnp.minimum((number + 1) * _ROUND, last)
        state = jax.lax.fori_loop(jnp.maximum(start, first), start + 1, whole_step, state)
        light = _merged(held, lambda leaf, _: jnp.zeros((), leaf.dtype), state, state)
        holding = _Holding.of(trainer, held, state.variables, light.variables)
        light = _steps(holding, light, jnp.maximum(start + 1, first), end)
        return _merged(held, lambda old, _: old, state, light)

    return jax.lax.fori_loop(first // _ROUND, -(-last // _ROUND), one_round, state)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class _Holding(Trainer):
    """A trainer whose variables have one idle number in place of each held array's variances."""

    stand_ins: Any = None  # for the held scales at sigma = 1, and None for the others
    held_kl: Real = 0.0

    @classmethod
    def of(cls, trainer: Trainer, held: Weights, whole: Variables, light: Variables) -> "_Holding":
        point: Any = trainer._point(whole)
        scale = jax.tree.map(lambda leaf: leaf / point.prior.sigma, point.fitted.scale)
        coarse = noisy_model(trainer.task).coarse(scale, held)
        stand_ins = jax.tree.map(lambda is_held, one: one if is_held else None, held, coarse)
        held_kl = point.terms.kl - trainer._point(light).terms.kl
        return cls(**vars(trainer), stand_ins=stand_ins, held_kl=held_kl)

    def _resized(self, variables: Variables, sigma: Real, scale: Real) -> Any:
        def drawn(own: jax.Array, stand_in: Squares | None) -> Any:
            return own if stand_in is None else stand_in._replace(unit=sigma * stand_in.unit)

        point: Any = super()._resized(variables, sigma, scale)
        return point._replace(
            fitted=replace(point.fitted, scale=jax.tree.map(drawn, point.fitted.scale, self.stand_ins)),
            terms=replace(point.terms, kl=point.terms.kl + self.held_kl),
        )


def _held_arrays(trainer: Trainer) -> Weights:
    """Say which arrays' variances are held. None are, if more than the usual step reads them."""
    is_usual = (
        trainer.family == Diagonal(per_weight=True)
        and trainer.prior.family == FAMILIES["gaussian"]  # whose KL leaves the idle numbers at 0
        and not (trainer.optimiser or trainer.form or trainer.prior.rule().statistics)
        and not isinstance(trainer.task, SignTask)
    )
    return is_usual and noisy_model(trainer.task).is_hidden(_LARGE)


def _steps(trainer: Trainer, state: State, first: Any, last: Any) -> State:
    return jax.lax.fori_loop(first, last, lambda _, state: trainer.step(state, trainer.sample)[0], state)


def _merged(held: Weights, merge: Any, old: State, new: State, with_moments: bool = True) -> State:
    """Return `new`, with `merge(old, new)` for each held array's variances, and for their Adam moments."""

    def merged(old: Any, new: Any) -> Any:
        ratios = old["log_ratio"], new["log_ratio"]
        return new | {
            "log_ratio": jax.tree.map(lambda is_held, a, b: merge(a, b) if is_held else b, held, *ratios)
        }

    before: Any = old.optimisers[0]
    adam: Any = new.optimisers[0]
    if with_moments:
        adam = adam._replace(mu=merged(before.mu, adam.mu), nu=merged(before.nu, adam.nu))
    variables = new.variables._replace(posterior=merged(old.variables.posterior, new.variables.posterior))
    return new._replace(variables=variables, optimisers=(adam, new.optimisers[1]))
