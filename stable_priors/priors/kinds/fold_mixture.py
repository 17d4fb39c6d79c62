"""Cross-fitted priors with a posterior for each fold. Nothing need be stable, so they train as a split's."""

from dataclasses import dataclass

from stable_priors.models.tasks import Task
from stable_priors.priors.kinds.cross_fit import CrossFit
from stable_priors.priors.kinds.split import Split


@dataclass(frozen=True, kw_only=True)
class FoldMixture(CrossFit):
    family, for_linear, for_networks = "mixture", Split.for_linear, Split.for_networks
    has_one_posterior = False

    def fixes_scale(self, task: Task) -> bool:
        return True
