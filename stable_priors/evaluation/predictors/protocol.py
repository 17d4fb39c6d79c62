"""How the predictor that a certificate is about is made from a posterior."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from stable_priors._util.extensions import is_ours
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.rules import Rule, Terms
from stable_priors.certificate import Budget, Premise
from stable_priors.data.sample import Sample
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.distributions.protocols import Fitted, Posterior
from stable_priors.evaluation.predictors.forms import Form
from stable_priors.models.tasks import Task
from stable_priors.priors.prior import Prior


@dataclass(frozen=True)
class Predictor:
    """By itself it is the posterior's own, which draws fresh weights for each input."""

    seed: int = 0
    pick: int = field(default=0, kw_only=True)  # which draw, or which margin, was chosen

    name: ClassVar[str] = "random"
    premises: ClassVar[tuple[Premise, ...]] = ()

    def require_suited(self, task: Task, prior: Prior, fitted: Fitted) -> None:
        """Refuse what the proof does not cover. Shapes may stand in for the arrays of `fitted`."""

    def form(self, task: Task) -> Form | None:
        """The margin bound that the posterior should be trained for, if any."""
        return None

    def picked(self, task: Task, sample: Sample, prior: Prior, fitted: Fitted, budget: Budget) -> Self:
        """Choose the `pick` whose bound is least. The ledger pays for that, so it may read the sample."""
        return self

    def price(self, task: Task) -> int:
        """What this `pick` divides delta by. The reciprocals sum to at most 1 over all picks."""
        return 1

    def shipped(self, task: Task, prior: Prior, fitted: Fitted) -> Posterior:
        """What predicts."""
        return prior.posterior(fitted)

    def scored(self, task: Task, prior: Prior, fitted: Fitted) -> tuple[Task, Posterior]:
        """The loss and the distribution whose risk on the sample the rule takes."""
        return task, self.shipped(task, prior, fitted)

    def rule(self, task: Task, prior: Prior, fitted: Fitted) -> Rule:
        return prior.rule(prior.posterior(fitted))

    def terms(self, prior: Prior, fitted: Fitted) -> Terms:
        return prior.exact_terms(prior.posterior(fitted))

    def terms_against(self, other: Prior, prior: Prior, fitted: Fitted) -> Terms:
        """The terms under an `other` prior, of the very predictor that was made under `prior`."""
        return self.terms(other, fitted)

    def remark(self, fitted: Fitted, rule: Rule) -> str:
        """How it gets its weights, in words."""
        return fitted.remark() or "that draws fresh weights from the posterior for each input"


RANDOM = Predictor()


def require_ours(prior: Prior, wanted: str) -> None:
    """Refuse a user's own mathematics, which was proved only for a posterior's whole risk."""
    parts: dict[str, Any] = {"grounds": prior.grounds, "family": prior.family, "rule": prior.rule()}
    for role, part in parts.items():
        if not is_ours(part):
            raise NotApplicable(f"{wanted} is not proved for the {role} {part.name!r}, which is your own")


def require_gaussian(prior: Prior, fitted: Fitted, wanted: str) -> None:
    require_ours(prior, wanted)
    if type(fitted) is not Gaussian:
        raise NotApplicable(f"{wanted} needs a Gaussian posterior, and not one of your own family")
