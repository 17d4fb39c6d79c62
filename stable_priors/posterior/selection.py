"""Choose a prior among a recipe's candidates, and fit the posterior that its family takes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from stable_priors._runtime.devices import place
from stable_priors._runtime.programs import compiled
from stable_priors._runtime.stages import stage
from stable_priors._runtime.weights import add, stack
from stable_priors._util.memo import remembering
from stable_priors._util.optional import known
from stable_priors._util.progress import track
from stable_priors._util.refusals import NotApplicable
from stable_priors.bounds.rules import Terms
from stable_priors.certificate import Budget
from stable_priors.data.sample import Sample
from stable_priors.data.shards import dealt
from stable_priors.distributions.code import encode
from stable_priors.distributions.coded import Coded
from stable_priors.distributions.protocols import Fitted
from stable_priors.distributions.table import FAMILIES
from stable_priors.evaluation.risk import exact_risk
from stable_priors.hosts import as_on_first_host
from stable_priors.models.tasks import Task
from stable_priors.posterior.compression import compress
from stable_priors.posterior.rounds import advance
from stable_priors.posterior.training import (
    Info,
    State,
    Trainer,
    Training,
    generic,
    started,
    trainer_of,
    usual_work,
)
from stable_priors.priors.grounds import Unseen
from stable_priors.priors.ladder import Ladder
from stable_priors.priors.prior import Prior, resealed
from stable_priors.priors.recipe import Candidate
from stable_priors.settings.tables import CompressionSettings

Callback = Callable[[dict[str, float]], Any]

_TRIAL_FRACTION = 0.1  # of the posterior's steps
_LOGS = 20  # a run returns to the host this often, to log and to report progress


class Trained(NamedTuple):
    rungs: tuple[float, float]  # where the prior's width and scale end on their ladders
    posterior: Fitted
    score: float  # the bound, from the last batches; infinite if training diverged
    history: Any = np.zeros((0, len(Info._fields)))


@dataclass(frozen=True)
class Fitting:
    """All that fitting a posterior reads, but for its prior."""

    task: Task
    sample: Sample
    budget: Budget
    training: Training
    compression: CompressionSettings
    seed: int
    callback: Callback | None = None
    placed: Callable[[], Any] | None = None  # returns the sample on the devices

    def on(self, sample: Sample) -> "Fitting":
        """Fit to this sample, which goes to the devices once, when it is first needed."""
        put = jax.device_put if jax.device_count() == 1 else dealt
        return replace(self, sample=sample, placed=cache(partial(put, sample)))


def fit_posterior(fitting: Fitting, candidates: Sequence[Candidate]) -> tuple[Candidate, Trained]:
    """Return the most promising candidate, and its fully trained posterior.

    The ledger pays for the whole grid, so the choice may read the sample. It never reads the final
    Monte Carlo draws, which come from another stream. Every host returns the first one's prior and posterior.
    """
    fitting, how = replace(fitting, task=jax.device_put(fitting.task)).on(fitting.sample), fitting.training
    brief = how._replace(steps=math.ceil(known(how.steps) * _TRIAL_FRACTION))

    def trial(one: Candidate) -> float:
        def score() -> float:
            with remembering(None):  # only its score is worth keeping
                return _fit(replace(fitting, training=brief, callback=None), one.prior, "").score

        return as_on_first_host(float(stage("trial", score, one.prior)))  # whose seal stands for the sample

    best = min(track(candidates, "Choosing the prior"), key=trial) if candidates[1:] else candidates[0]
    best = replace(best, prior=resealed(best.prior, as_on_first_host(best.prior)))
    trained = _fit(fitting, best.prior, "Posterior")
    if trained.score == math.inf:
        raise NotApplicable("training diverged, so there is no certificate; lower the learning rate")
    return best, trained


def _fit(fitting: Fitting, prior: Prior, label: str) -> Trained:
    return _FITTERS.get(prior.family.name, _train)(fitting, prior, label)


def _train(fitting: Fitting, prior: Prior, label: str) -> Trained:
    trainer = trainer_of(fitting.task, fitting.sample, prior, fitting.budget, fitting.training, fitting.seed)
    done = stage(
        f"posterior of {trainer.steps} steps", partial(_run_through, trainer, fitting, label), trainer
    )
    done = as_on_first_host(done)
    shapes, structure = jax.tree.flatten(trainer.family.outline(trainer.task, prior.location))
    posterior = jax.tree.unflatten(structure, [done["leaves"][str(at)] for at in range(len(shapes))])
    return Trained(tuple(done["rungs"].tolist()), posterior, float(done["score"]), done["history"])


def _run_through(trainer: Trainer, fitting: Fitting, label: str) -> dict[str, Any]:
    """Take every step, and return plain arrays, which a stage can keep."""
    stops = np.unique(np.linspace(0, trainer.steps, _LOGS + 1).astype(np.int32))
    placed = generic(replace(trainer, sample=known(fitting.placed)(), devices=jax.device_count()))
    placed, callback = jax.device_put(placed) if placed.devices == 1 else place(placed), fitting.callback
    state, history, run = started(placed), [], compiled(_run, usual_work(placed), donate_argnames="state")
    for first, last in track(list(pairwise(stops)), label):
        state, info = run(state, first, last, placed)
        history.append(jax.device_get(info) if label or callback else info)  # a trial shows no progress
        if callback:
            callback({name: value.item() for name, value in history[-1]._asdict().items()})
    rungs, history = jax.device_get((state.variables.rungs, history))
    resized = placed.resized(
        state, *(one.rung(at) for one, at in zip(trainer.prior.ladders, rungs, strict=True))
    )
    posterior, score = jax.device_get(resized)
    return {
        "rungs": np.array(rungs),
        "leaves": {str(at): np.asarray(leaf) for at, leaf in enumerate(jax.tree.leaves(posterior))},
        "score": float(score) if np.isfinite(score) else math.inf,
        "history": np.array(history, float).reshape(-1, len(Info._fields)),
    }


def _run(state: State, first: int, last: int, trainer: Trainer) -> tuple[State, Info]:
    state = advance(trainer, state, first, last)
    return state, trainer.info(state)


def _train_each_fold(fitting: Fitting, prior: Prior, label: str) -> Trained:
    """Train one posterior on each fold, against that fold's prior. The first picks the width for all."""
    if not prior.accepts(fitting.training.family.outline(fitting.task, prior.location)):
        raise NotApplicable("a fold mixture takes only Gaussian posteriors")
    folds: list[Trained] = []
    sigmas, scales = prior.ladders
    for fold, rows in enumerate(prior.grounds.folds()):
        at = prior.location.of_fold(fold)
        alone = Prior(
            at.centres,
            at.sigma,
            Unseen(at.fold_sizes),
            prior.candidates,
            FAMILIES["gaussian"],
            at.widths,
            sigmas,
            scales,
        )
        folds.append(_train(fitting.on(fitting.sample.subset(rows)), alone, label))
        if not fold:
            sigmas, scales = (
                Ladder.fixed(one.rung(at)) for one, at in zip(prior.ladders, folds[0].rungs, strict=True)
            )
    history = np.concatenate([one.history for one in folds])
    history[:, 0] += np.repeat(np.arange(len(folds)) * known(fitting.training.steps), len(folds[0].history))
    score = sum(one.score for one in folds) / len(folds)
    return Trained(folds[0].rungs, stack([one.posterior for one in folds]), score, history)


def _compress(fitting: Fitting, prior: Prior, label: str) -> Trained:
    task, start = fitting.task, fitting.training.start
    inputs = task if start is None else replace(task, initial=add(task.initial, start)), fitting.sample
    word = stage("code", lambda: encode(compress(*inputs, fitting.compression, fitting.seed)), inputs)
    return Trained((0, 0), Coded(as_on_first_host(word)), math.nan)  # there is nothing to rank


def _take_centre(fitting: Fitting, prior: Prior, label: str) -> Trained:
    point, counted = prior.at_centre(), prior.grounds.counted(fitting.sample)
    risk, rule = exact_risk(fitting.task, counted, point), prior.rule()
    log_delta = fitting.budget.log_delta(rule, prior.candidates, is_exact=True)
    return Trained((0, 0), point, rule.bound(risk, Terms(0.0), log_delta))


# The families whose posterior is not one that the trainer fits.
_FITTERS = {"mixture": _train_each_fold, "code": _compress, "point": _take_centre}
