"""A problem of reinforcement learning, as the task and the sample that the public stages take."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from stable_priors._runtime.meshes import off_mesh
from stable_priors._runtime.programs import MODEST, compiled
from stable_priors._util.progress import track
from stable_priors.bounds.numerics import check_count
from stable_priors.certificate import Premise
from stable_priors.data.sample import Sample
from stable_priors.data.trees import Tree
from stable_priors.distributions.protocols import Fitted
from stable_priors.models.building import task as task_of
from stable_priors.models.fitting import checked_rows
from stable_priors.models.inputs import Signature, example_of
from stable_priors.models.losses import Loss
from stable_priors.models.tasks import Apply, Task
from stable_priors.posterior.objectives import Objective
from stable_priors.posterior.training import Trainer, trainer, usual_work
from stable_priors.priors.prior import Prior


@dataclass(frozen=True, eq=False)
class Problem:
    """Give `task` and `sample` to any constructor in `sp.priors`, and the prior to `train` and `assess`.

    Attributes:
        task: The loss of one example, as a function of the network's weights.
        sample: The examples.
        network: Your model alone, on one observation.
    """

    task: Task
    sample: Sample
    network: Task

    objective: ClassVar[Objective] = Objective()

    @off_mesh
    def train(self, prior: Prior, steps: int = 500, **options: Any) -> tuple[Prior, Fitted]:
        """Run `sp.posterior.trainer`, and return the prior on its chosen rungs with the posterior.

        Args:
            prior: From a constructor in `sp.priors`.
            steps: How many to take.
            **options: As for `sp.posterior.trainer`.
        """
        check_count(0, steps=steps)
        options = {"objective": self.objective} | options
        made = trainer(self.task, self.sample, prior, steps=steps, **options)
        placed = jax.device_put(made)
        state, step = placed.init(), compiled(Trainer.step, max(usual_work(made), MODEST))
        for _ in track(range(steps), "Posterior"):
            state, _ = step(placed, state, placed.sample)
        return made.finish(state)


def network_of(model: Any, observations: Tree, seed: int, options: dict[str, Any]) -> Task:
    """Adapt a user's model to one of these observations, with the premises that its weights bring."""
    rows = Sample(observations, None).x
    targets = np.zeros(len(jax.tree.leaves(rows)[0]), np.float32)
    return task_of(model, Sample(rows, targets), seed, loss=_no_loss, **options)


def task_around(network: Task, sample: Sample, apply: Apply, loss: Loss, *premises: Premise) -> Task:
    """Return the task that has the network's weights, and whose loss is `loss(apply(weights, x), y)`."""
    form = {"shape": (), "inputs": Signature.of(example_of(sample.x)), "targets": sample.y.shape[1:]}
    task = replace(network, apply=apply, loss=loss, premises=(*network.premises, *premises), **form)
    task.require_fits(sample)
    return task.sealed()


def unlabelled(x: Tree) -> Sample:
    """Return examples whose loss needs no label, so that y has no columns."""
    return checked_rows(Sample(x, np.zeros((len(jax.tree.leaves(x)[0]), 0), np.float32)))


def count_outputs(network: Task) -> int:
    return int(jax.eval_shape(network.apply, network.initial, network.example).size)


def _no_loss(outputs: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.zeros(())
