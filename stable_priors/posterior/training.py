"""Fine-tune a posterior from its prior, and with it choose the prior's width and scale."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from stable_priors._runtime.checksums import is_tracing
from stable_priors._runtime.keys import stream
from stable_priors._runtime.meshes import off_mesh
from stable_priors._runtime.optimisers import updates
from stable_priors._runtime.programs import compiled, padded
from stable_priors._runtime.shapes import checking
from stable_priors._runtime.weights import Weights, add, size
from stable_priors._util.extensions import is_ours
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.margin import Margin
from stable_priors.bounds.numerics import Real, check_count
from stable_priors.bounds.rules import Rule, Terms
from stable_priors.certificate import Budget
from stable_priors.data.sample import Sample
from stable_priors.descent.chunks import chunk_on_cpu
from stable_priors.descent.plain import step_work
from stable_priors.distributions.pooling import pooled
from stable_priors.distributions.protocols import Fitted, Posterior
from stable_priors.evaluation.assessment import require_covered, require_matching
from stable_priors.evaluation.effort import effort_for, learning_rate_for
from stable_priors.evaluation.predictors import RANDOM, Predictor, predictor_for
from stable_priors.evaluation.predictors.forms import Form
from stable_priors.evaluation.risk import value_at
from stable_priors.models.tasks import Task
from stable_priors.posterior.aims import ClassWeights
from stable_priors.posterior.families import Diagonal, PosteriorFamily
from stable_priors.posterior.objectives import Objective
from stable_priors.posterior.priced import Priced
from stable_priors.posterior.surrogate import mean_over_chunks, surrogate_losses
from stable_priors.priors.ladder import Ladder
from stable_priors.priors.prior import Prior

_SETTLE = 0.7  # at this part of the run, the prior's width and scale move to their rungs, and stay
_HORIZON = 1000  # steps that the warm-up and the running means assume, if the run's length is not known
_USUAL_STEPS = 4096  # of all the candidates together, which share one program
_STARTING_COST = 0.5  # in units of 1 / sqrt(m) of risk
_RUNG_RATE = 0.2  # rungs a step
_MARGIN_RATE = 0.02
_LEAST_C = 0.1  # that training may reach
_ADAM = optax.scale_by_adam(b2=0.99, eps=1e-12)


class Variables(NamedTuple):
    """The posterior in units of its prior, so that one learning rate suits every width."""

    posterior: dict[str, Any]
    rungs: tuple[jax.Array, jax.Array]  # positions on the ladders of sigma and of the scale
    a: Real = None  # of a margin bound


class State(NamedTuple):
    variables: Variables
    optimisers: tuple[optax.OptState, optax.OptState]  # of the posterior, and of the rungs
    risk: jax.Array  # a running mean
    means: dict[str, jax.Array]  # the same, of whatever else the rule measures
    objective: jax.Array
    step: jax.Array
    key: jax.Array


class Info(NamedTuple):
    """Where training stands. Its `bound` is a running estimate, not a certificate."""

    step: jax.Array
    objective: jax.Array
    empirical_risk: jax.Array
    kl: jax.Array
    sigma: jax.Array
    scale: jax.Array
    bound: jax.Array


class _Point(NamedTuple):
    """What the variables stand for."""

    prior: Prior  # around the folds' pooled centre
    fitted: Fitted
    terms: Terms
    rule: Rule
    margin: Real = None
    c: Real = 1.0

    @property
    def posterior(self) -> Posterior:
        return self.fitted.under(self.prior.location)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Trainer:
    """A pytree with pure methods, which `sp.posterior.trainer` makes. Only static fields recompile."""

    task: Task
    sample: Sample
    prior: Prior
    pool: Any  # the folds' centres as one
    key: jax.Array
    steps: Any  # None if it is not known
    learning_rate: Real
    start: Weights | None
    fixed_log_delta: float | None = field(metadata={"static": True})
    batch_size: int = field(metadata={"static": True})
    family: PosteriorFamily = field(metadata={"static": True})
    objective: Objective = field(metadata={"static": True})
    optimiser: optax.GradientTransformation | None = field(metadata={"static": True})
    form: Form | None = field(default=None, metadata={"static": True})
    classes: ClassWeights | None = None
    traced_log_delta: Real = None
    devices: int = field(default=1, metadata={"static": True})  # that share each batch

    @property
    def log_delta(self) -> Real:
        return self.traced_log_delta if self.fixed_log_delta is None else self.fixed_log_delta

    @off_mesh
    def init(self, key: jax.Array | None = None) -> State:
        """Return the state before the first step.

        Args:
            key: Fixes the batches and the noise, in place of the trainer's seed.
        """
        return started(self, key)

    @off_mesh
    def step(self, state: State, sample: Sample) -> tuple[State, Info]:
        """Take one step on a random batch.

        Args:
            state: From `init`, or from the step before.
            sample: The one that the prior was made for. As an argument, it is not compiled into the step.
        """
        with checking("the sample"):
            chex.assert_trees_all_equal_shapes(sample, self.sample)
        state, progress = jax.tree.map(jnp.asarray, state), state.step.astype(jnp.float32) / self._horizon
        key = jax.random.fold_in(state.key, state.step)

        def objective(variables: Variables) -> tuple[jax.Array, Any]:
            point = self._point(variables)
            loss, risk, means = self._batch_means(sample, point, key, progress)
            held = jax.tree.map(lambda old, new: old + new - jax.lax.stop_gradient(new), state.means, means)
            terms = replace(point.terms, means=held)
            return self.objective(loss, state.risk, terms, point.rule, self.log_delta) / point.c, (
                risk,
                means,
            )

        (value, measured), gradient = jax.value_and_grad(objective, has_aux=True)(state.variables)
        variables, optimisers = self._moved(state, gradient, value, lambda v: objective(v)[0], progress)
        memory = jnp.minimum(20 / self._horizon, 1)
        risk, means = jax.tree.map(
            lambda old, new: old + memory * (new - old), (state.risk, state.means), measured
        )
        state = State(variables, optimisers, risk, means, value, state.step + 1, state.key)
        return state, self.info(state)

    def info(self, state: State) -> Info:
        point, scale = self._point(state.variables), self.prior.ladders[1].value(state.variables.rungs[1])
        bound = self._score(state.risk, state.means, point)
        return Info(state.step, state.objective, state.risk, point.terms.kl, point.prior.sigma, scale, bound)

    @off_mesh
    def finish(self, state: State) -> tuple[Prior, Fitted]:
        """Move the prior's width and scale to their nearest rungs, and return it with the posterior."""
        to_host = (lambda values: values) if is_tracing((self, state)) else jax.device_get
        rungs, (sigmas, scales) = to_host(state.variables.rungs), self.prior.ladders
        fitted, _ = to_host(self.resized(state, sigmas.rung(rungs[0]), scales.rung(rungs[1])))
        return self.prior.on_rungs(*rungs), fitted

    def resized(self, state: State, sigma: Real, scale: Real) -> tuple[Fitted, jax.Array]:
        """Return the posterior at this width and scale, and the bound that the last batches suggest."""
        return compiled(_outcome, step_work(self.task, 0))(self, state, sigma, scale)

    @property
    def _horizon(self) -> Any:
        return jnp.float32(_HORIZON if self.steps is None else self.steps)

    def _point(self, variables: Variables) -> _Point:
        sigma, scale = (
            one.value(at if one.count > 1 else jax.lax.stop_gradient(at))  # each slope reads every weight
            for one, at in zip(self.prior.ladders, variables.rungs, strict=True)
        )
        return self._resized(variables, sigma, scale)

    def _resized(self, variables: Variables, sigma: Real, scale: Real) -> _Point:
        centre, width = jax.tree.map(lambda leaf: leaf[None], (self.pool.centre, self.pool.width))
        prior = replace(self.prior, centres=centre, widths=width).resized(sigma, scale)
        # Shifting and scaling both distributions changes no divergence, so the variables give it directly.
        standard = replace(prior, centres=jax.tree.map(jnp.zeros_like, centre), sigma=1.0, widths=None)
        posterior = self.family.fitted(variables.posterior, standard.location).under(standard.location)
        terms = standard.terms(posterior, smooth=True)
        kl = len(prior.fold_sizes) * terms.kl + self.pool.spread * (scale / sigma) ** 2 / 2
        kl = kl if width is None else kl + self.pool.constant
        rule = prior.rule() if self.classes is None else prior.rule().for_class(self.classes.m)
        point = _Point(
            prior, self.family.fitted(variables.posterior, prior.location), replace(terms, kl=kl), rule
        )
        return point if self.form is None else self._with_margin(point, self.form, variables.a)

    def _with_margin(self, point: _Point, form: Form, a: Real) -> _Point:
        gaussian: Any = point.fitted
        weights = add(self.task.initial, gaussian.mean)
        margin, c = form.margin(weights, gaussian.scale)(a), form.c(weights, a)
        rule: Rule = Margin(point.prior.rule().for_copies(form.copies), margin, c, form.copies)
        rule = rule if self.classes is None else rule.for_class(self.classes.m)
        return point._replace(rule=rule, margin=margin, c=c)

    def _score(self, risk: jax.Array, means: dict[str, jax.Array], point: _Point) -> jax.Array:
        return point.rule.score(risk, replace(point.terms, means=means), self.log_delta)

    def _batch_means(
        self, sample: Sample, point: _Point, key: jax.Array, progress: Any
    ) -> tuple[Any, Any, Any]:
        """Return a random batch's loss for the objective, its risk, and the rule's statistics."""

        def means(
            task: Task, progress: Any, free: Any, chunk: Sample, key: jax.Array
        ) -> tuple[jax.Array, jax.Array]:
            gaussian, key = self.family.smoothed(free[0], key)
            scored = gaussian if self.form is None else self.form.scored(gaussian)
            losses = surrogate_losses(task, chunk, scored, key, self.objective.ceiling, free[1])
            return self.objective.loss(losses, progress), losses.risk

        def measured(name: str, statistic: Any) -> jax.Array:
            keys = jax.random.split(jax.random.fold_in(rows_key, len(name)), batch.size)
            values = jax.vmap(lambda *row: value_at(statistic, self.task, posterior, *row))(keys, *batch)
            return jnp.minimum(values, 1).mean()

        rows_key, noise_key = jax.random.split(key)
        m, rows, posterior = self.prior.m, self.prior.grounds.rows, point.posterior
        is_whole = self.batch_size >= (sample.size if rows is None else len(rows))
        chosen = slice(None) if is_whole else jax.random.randint(rows_key, (self.batch_size,), 0, m)
        chosen = chosen if self.classes is None else self.classes.batch(rows_key, self.batch_size)
        chosen = chosen if rows is None else jnp.asarray(rows)[chosen]
        batch, noise_key = jax.tree.map(jnp.asarray, sample).draw(chosen, noise_key)
        least = min(chunk_on_cpu(self.task), max(batch.size // self.family.draws_in_a_batch, 1))
        of_chunk = jax.tree_util.Partial(means, self.task, progress)
        loss, risk = mean_over_chunks(
            of_chunk, (posterior, point.margin), batch, noise_key, least, self.devices
        )
        return loss, risk, {name: measured(name, one) for name, one in point.prior.rule().statistics.items()}

    def _moved(
        self, state: State, gradient: Variables, value: jax.Array, objective: Any, progress: jax.Array
    ) -> tuple[Variables, Any]:
        (posterior, rungs, a), (of_posterior, of_rungs) = state.variables, state.optimisers
        progress = jnp.zeros_like(progress) if self.steps is None else jnp.minimum(progress, 1)
        decay = jnp.cos(progress * math.pi / 2) ** 2
        if self.optimiser is None:
            direction, of_posterior = updates(_ADAM, gradient.posterior, of_posterior)
            moved = jax.tree.map(
                lambda old, change: old - self.learning_rate * decay * change, posterior, direction
            )
        else:
            extras = {
                "value": value,
                "grad": gradient.posterior,
                "value_fn": lambda q: objective(Variables(q, rungs, a)),
            }
            change, of_posterior = updates(
                self.optimiser, gradient.posterior, of_posterior, posterior, **extras
            )
            moved = optax.apply_updates(posterior, change)

        def climb(ladder: Ladder, position: jax.Array, change: jax.Array) -> jax.Array:
            return ladder.clip(
                jnp.where(progress < _SETTLE, position - _RUNG_RATE * decay * change, jnp.round(position))
            )

        (slopes, slope), of_rungs = updates(_ADAM, (gradient.rungs, gradient.a), of_rungs)
        sigma, scale = map(climb, self.prior.ladders, rungs, slopes)
        if self.form is not None:
            stepped = jnp.maximum(a - _MARGIN_RATE * decay * slope, 0)
            a = jnp.where(self.form.c(self.task.initial, stepped) >= _LEAST_C, stepped, a)
        return Variables(moved, (sigma, scale), a), (of_posterior, of_rungs)

    def _unmoved(self, sigma: jax.Array, scale: jax.Array) -> Variables:
        posterior = self.family.init(jax.tree.map(jnp.zeros_like, self.task.initial))
        a = None if self.form is None else jnp.float32(self.form.start(self.task))
        return Variables(posterior, (sigma, scale), a)

    def _at_prior(self) -> Variables:
        """Start at Q = P, at a width and scale where the prior's use of S has a small but real cost.

        The bound at Q = P is no guide: it is least for a prior that ignores S, and has no slope there.
        """
        sigmas, scales = (
            grid.ravel() for grid in jnp.meshgrid(*(one.starts() for one in self.prior.ladders))
        )

        def penalty(rungs: tuple[jax.Array, jax.Array]) -> jax.Array:
            prior, _, terms, *_ = self._point(self._unmoved(*rungs))
            return replace(prior, own_rule=None).rule().cost(jnp.float32(0.1), terms, self.log_delta)

        penalties = jax.lax.map(penalty, (sigmas, scales))
        cost = (penalties - jnp.nanmin(penalties)) * jnp.sqrt(jnp.float32(self.prior.m)) / _STARTING_COST
        best = jnp.nanargmin(jnp.abs(jnp.log(cost + 1e-3)))  # ties go to the first start, the middle rung
        return self._unmoved(sigmas[best], scales[best])

    def _at_given_mean(self, key: jax.Array) -> Variables:
        """Start at `start`, with the prior's variance, at the width whose bound is then least."""
        scale = self._at_prior().rungs[1]

        def around(sigma: jax.Array) -> Variables:
            prior = self._point(self._unmoved(sigma, scale)).prior
            offset = jax.tree.map(
                lambda start, centre: (start - centre[0]) / prior.sigma, self.start, prior.centres
            )
            offset = offset if self.pool.width is None else jax.tree.map(jnp.divide, offset, self.pool.width)
            return self._unmoved(sigma, scale)._replace(posterior=self.family.init(offset))

        def bound(sigma: jax.Array) -> jax.Array:
            point = self._point(around(sigma))
            return self._score(*self._batch_means(self.sample, point, key, 1.0)[1:], point)

        sigmas = jnp.asarray(replace(self.prior.ladders[0], scan=True).starts())
        return around(sigmas[jnp.nanargmin(jax.lax.map(bound, sigmas))])


@off_mesh
def trainer(
    task: Task,
    sample: Sample,
    prior: Prior,
    optimiser: optax.GradientTransformation | None = None,
    *,
    delta: float = 0.05,
    steps: int | None = None,
    batch_size: int | None = None,
    objective: Objective | None = None,
    family: PosteriorFamily | None = None,
    start: Weights | None = None,
    predictor: str = "random",
    copies: int | None = None,
    class_weights: Any = None,
    searched: int = 1,
    seed: Any = 0,
) -> Trainer:
    """Return a trainer, whose `init`, `step` and `finish` all work under `jit` and `vmap`.

    The posterior is trained in units of the prior. The trainer also moves the prior's width and scale along
    their ladders. Training is free: nothing here can make a certificate false.

    Args:
        task: The model and its loss.
        sample: The sample that the prior was made for.
        prior: From a constructor in `sp.priors`.
        optimiser: Any Optax optimiser. By default it is Adam, at a rate that suits the number of weights.
        delta: The confidence that the certificate will have.
        steps: How many you will take, if you know. The default optimiser then slows down towards the end, and
            the width settles on its rung in time, which gives a tighter bound.
        batch_size: By default, that of `certify`.
        objective: What to minimise; by default the certificate itself.
        family: Of the posterior; by default a diagonal Gaussian.
        start: A displacement for the mean to start from, in place of the prior's centre.
        predictor: What will be certified. For "mean" it trains for the margin bound.
        copies: As it will be given to `derandomise`.
        class_weights: A number for each class, to train for that weighted mean of the classes' own bounds.
        searched: As it will be given to `assess`.
        seed: Fixes the batches and the noise.
    """
    require_matching(task, sample, prior)
    if not isinstance(optimiser, optax.GradientTransformation | None):
        raise ValueError(f"optimiser must be an Optax optimiser, such as optax.adam(0.03), got {optimiser!r}")
    if start is not None:
        with checking("start"):
            chex.assert_trees_all_equal_shapes(start, task.initial)
    effort = effort_for(task)
    check_count(1, batch_size=effort.batch_size if batch_size is None else batch_size)
    family = family or Diagonal(effort.variances == "per-weight")
    options = (
        steps,
        learning_rate_for(task),
        batch_size or effort.batch_size,
        family,
        objective or Objective(),
    )
    how = Training(
        *options, optimiser, start, predictor_for(predictor, prior.family, copies=copies), class_weights
    )
    return trainer_of(task, sample, prior, Budget(delta, searched), how, seed)


class Training(NamedTuple):
    """How to train."""

    steps: int | None
    learning_rate: float
    batch_size: int
    family: PosteriorFamily
    objective: Objective
    optimiser: optax.GradientTransformation | None = None
    start: Weights | None = None
    predictor: Predictor = RANDOM
    class_weights: Any = None


def trainer_of(task: Task, sample: Sample, prior: Prior, budget: Budget, how: Training, seed: Any) -> Trainer:
    rule, location = prior.rule(), prior.location
    outline, classes = how.family.outline(task, location), None
    if prior.family.setting or not prior.accepts(outline):
        raise NotApplicable(f"a prior of the family {prior.family.name} takes no {how.family.name} posterior")
    require_covered(task, sample, prior, outline, how.predictor, how.class_weights is not None)
    if how.class_weights is not None:
        classes = ClassWeights.of(prior.grounds.counted(sample), how.class_weights, task.classes)
    log_delta = budget.log_delta(rule, prior.candidates)
    pool = compiled(pooled, size(prior.centres))(replace(location, fold_sizes=()))
    numbers = pool, stream(seed, "posterior"), how.steps, how.learning_rate, how.start
    form = how.predictor.form(task)
    return Trainer(
        task,
        sample,
        prior,
        *numbers,
        log_delta,
        how.batch_size,
        how.family,
        how.objective,
        how.optimiser,
        form,
        classes,
    )


def generic(trainer: Trainer) -> Trainer:
    """Return a trainer that takes the same steps, by programs that serve any delta and nearby m.

    It cannot `finish`, since its prior has lost its grounds. A user's own code keeps its plain numbers.
    """
    prior, sample, log_delta = trainer.prior, trainer.sample, trainer.log_delta
    if not all(map(is_ours, (prior.grounds, prior.family, prior.rule(), trainer.objective))):
        return trainer
    if grounds := Priced.of(prior, log_delta):
        if trainer.batch_size < prior.m:  # rows are then picked by their numbers, which are below m
            sample, grounds = padded(sample), replace(grounds, rows=padded(grounds.rows))
        prior = replace(prior, grounds=grounds, candidates=0)
    return replace(trainer, prior=prior, sample=sample, fixed_log_delta=None, traced_log_delta=log_delta)


def started(trainer: Trainer, key: jax.Array | None = None) -> State:
    task, (sigmas, scales) = trainer.task, trainer.prior.ladders
    work = len(sigmas.starts()) * len(scales.starts()) * size(task.initial)
    work += step_work(task, trainer.batch_size) * (1 if trainer.start is None else sigmas.count)
    return compiled(_init, work)(trainer, trainer.key if key is None else key)


def usual_work(trainer: Trainer) -> int:
    """About how many numbers a run's steps compute."""
    return _USUAL_STEPS * step_work(trainer.task, trainer.batch_size)


def _outcome(trainer: Trainer, state: State, sigma: Real, scale: Real) -> tuple[Fitted, jax.Array]:
    point = trainer._resized(state.variables, sigma, scale)
    return point.fitted, trainer._score(state.risk, state.means, point)


def _init(trainer: Trainer, key: jax.Array) -> State:
    first = jax.random.fold_in(key, 0)
    variables = trainer._at_prior() if trainer.start is None else trainer._at_given_mean(first)
    _, risk, means = trainer._batch_means(trainer.sample, trainer._point(variables), first, 1.0)
    optimisers = (trainer.optimiser or _ADAM).init(variables.posterior), _ADAM.init(variables[1:])
    return State(
        variables, optimisers, risk, means, jnp.float32(jnp.nan), jnp.int32(0), jax.random.fold_in(key, 1)
    )
