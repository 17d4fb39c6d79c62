"""The posterior's mean, by a margin bound."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.keys import generator, stream
from stable_priors._runtime.weights import add, size
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.margin import Margin
from stable_priors.bounds.numerics import Real, first_beyond, namespace
from stable_priors.bounds.rules import Rule
from stable_priors.certificate import Budget
from stable_priors.data.sample import Sample
from stable_priors.distributions.protocols import Fitted, Posterior
from stable_priors.evaluation.predictors.forms import Form, form_of
from stable_priors.evaluation.predictors.protocol import Predictor, require_gaussian
from stable_priors.evaluation.risk import draw_outputs
from stable_priors.hosts import as_on_first_host
from stable_priors.models.tasks import Task
from stable_priors.priors.prior import Prior

# In prior standard deviations. A margin of 0 has half of delta, and the others share the rest.
MARGINS = np.append(0, 2 ** (np.arange(-64, 192) / 8))
_FEWEST_TRIALS, _TRIAL_DRAWS = 2**9, 2**15  # that choose the margin
_TRIAL_NUMBERS = 2**25  # in their inputs
_LARGEST_A = 40.0  # at which every c is 1 to float64
_SLACK = 1 - 1e-6  # for the rounding of t to float32, of the norms, and of c


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MarginTask(Task):
    """Its certified loss counts a margin of `margin` or less as an error."""

    margin: Real = 0.0

    def certified_loss(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        return ~(margins(outputs, y) > self.margin) | jnp.isnan(outputs).any()


@dataclass(frozen=True)
class Mean(Predictor):
    copies: int = 16  # that a SHEL network's posterior averages

    name = "mean"

    def __post_init__(self) -> None:
        if type(self.pick) is not int or not 0 <= self.pick < len(MARGINS):
            raise ValueError(f"the margin {self.pick} is not one of the {len(MARGINS)} that are paid for")

    def require_suited(self, task: Task, prior: Prior, fitted: Any) -> None:
        require_gaussian(prior, fitted, "the mean predictor")
        prior.rule().for_copies(1)
        if not task.is_zero_one or not prior.family.is_plain:
            raise NotApplicable(
                'the mean predictor needs the 0-1 loss, and a posterior that is not rounded; try "fixed"'
            )
        self.form(task).require_suited(task, fitted)

    def form(self, task: Task) -> Form:
        return form_of(task, self.copies)

    def picked(self, task: Task, sample: Sample, prior: Prior, fitted: Any, budget: Budget) -> Self:
        if not self.form(task).has_margin:
            return self
        counted = prior.grounds.counted(sample).rows
        count = np.clip(_TRIAL_NUMBERS // size(task.example), _FEWEST_TRIALS, _TRIAL_DRAWS)
        x, y = counted.take(generator(self.seed, "margin").integers(counted.size, size=count))
        outputs = draw_outputs(task, x, self.form(task).scored(fitted), stream(self.seed, "margin"))
        drawn = np.sort(np.nan_to_num(margins(outputs, np.asarray(y)), nan=-np.inf))
        terms, bounds = self.terms(prior, fitted), []
        for picks in (np.arange(1), np.arange(1, len(MARGINS))):
            rule = self._rule(task, prior, fitted, MARGINS[picks] * float(prior.sigma))
            price = replace(self, pick=int(picks[0])).price(task)
            log_delta = budget.log_delta(rule, prior.candidates * price)
            bounds += [
                rule.bound(np.searchsorted(drawn, rule.margin, "right") / len(drawn), terms, log_delta)
            ]
        return replace(self, pick=as_on_first_host(int(np.argmin(np.concatenate(bounds)))))

    def price(self, task: Task) -> int:
        return 2 * (len(MARGINS) - 1) if self.pick else 2 if self.form(task).has_margin else 1

    def shipped(self, task: Task, prior: Prior, fitted: Any) -> Posterior:
        return self.form(task).shipped(task, fitted)

    def scored(self, task: Task, prior: Prior, fitted: Any) -> tuple[Task, Posterior]:
        margin = np.float32(self._margin(task, prior))
        return MarginTask(**vars(task), margin=margin), self.form(task).scored(fitted)

    def rule(self, task: Task, prior: Prior, fitted: Fitted) -> Rule:
        rule = self._rule(task, prior, fitted, self._margin(task, prior))
        return replace(rule, c=float(rule.c))

    def remark(self, fitted: Fitted, rule: Any) -> str:
        partly = " in its last layer, and draws any other weights afresh for each input"
        return "that uses the posterior's mean" + partly * (rule.form == Form.name)

    def _margin(self, task: Task, prior: Prior) -> float:
        if self.pick and not self.form(task).has_margin:
            raise ValueError("this model's mean is certified at a margin of 0 alone")
        return float(MARGINS[self.pick] * float(prior.sigma))

    def _rule(self, task: Task, prior: Prior, fitted: Any, margin: Real) -> Margin:
        """Take c at the largest a whose t is within the margin, from the weights as they are run."""
        form, parts = self.form(task), (add(task.initial, fitted.mean), fitted.scale)
        weights, scale = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), parts)
        t, within = form.margin(weights, scale), _SLACK * margin
        a = _LARGEST_A * first_beyond(lambda p: ~(t(_LARGEST_A * p) <= within), np.zeros_like(margin))
        c = form.c(weights, _SLACK * a)
        return Margin(prior.rule().for_copies(form.copies), margin, c, form.copies, form.name)


def margins(outputs: Real, y: Real) -> Real:
    """The true class's score less the best of the others, along the last axis."""
    xp = namespace(outputs)
    right = xp.arange(outputs.shape[-1]).reshape((1,) * y.ndim + (-1,)) == y[..., None].astype(int)
    return xp.where(right, outputs, 0).sum(-1) - xp.where(right, -xp.inf, outputs).max(-1)
