"""What each argument of a public bound means. The docstrings and the command's help both read this."""

import inspect
from collections.abc import Callable
from typing import Any

MEANINGS = {
    "absolute": "Bounds the absolute transductive complexity.",
    "alpha": "The scale of a cover of the priors.",
    "beta": "The stability of a set of posteriors.",
    "c": "The most that kl(q || p) may be.",
    "clip": "The norm to which a shard's displacement is cut.",
    "comparator": "The convex function in Germain's bound.",
    "d_inf": "The largest ratio of a posterior in a ball to a neighbour's prior.",
    "delta": "The probability that the bound fails.",
    "diamond": "Bounds the diamond complexity.",
    "distance": "From the posterior's mean to the prior's centre, in the weights' units.",
    "divergence": "What epsilon or alpha is measured in; max (D_inf) by default.",
    "draws": "The number of independent draws.",
    "epsilon": "The prior's sensitivity.",
    "errors": "The number of held-out examples that the classifier gets wrong.",
    "fold_sizes": "The number of examples in each fold.",
    "folds": "The number of folds that the examples are cut into.",
    "frobenius_norms": "The Frobenius norm of each layer's weights.",
    "g": "A Gibbs prior's or posterior's inverse temperature.",
    "gibbs_risk": "A bound on the posterior's true error rate, such as a certificate.",
    "kl": "KL(Q || P), in nats.",
    "kls": "The KL to each fold's prior.",
    "lam": "Thiemann's lambda, between 0 and 2; the best by default.",
    "leak": "The log ratio of the release's density to its density without a fold, summed over the folds.",
    "log_cover": "The log of its size.",
    "log_eta": "The log of the prior's least mass.",
    "log_hypotheses": "The log of the size of the class.",
    "log_moment": "Bounds the log of the exponential moment of your own comparator.",
    "log_prior_delta": "The log of the slack in the approximate D_inf.",
    "m": "The number of examples that the bound counts.",
    "margin": "The true class's score less the best other, at or below which an example counts as an error.",
    "mean": "The mean loss of the Monte Carlo draws.",
    "moment": "Bounds the top eigenvalue of the mean of g g' / C^2.",
    "mu": "The radius of a KL ball.",
    "n": "The size of the ghost sample.",
    "prior": "The prior's mass on each member; uniform by default.",
    "q": "The first argument of kl(q || p).",
    "rademacher": "Bounds the class's Rademacher complexity; 0.5 always does.",
    "radius": "Bounds the Euclidean norm of every possible input.",
    "rate": "The slope of the linear or catoni comparator. Fix it without the sample.",
    "ratio": "Between the values of lambda in Catoni's union; 1.25 by default. Fix it without the sample.",
    "risk": "The empirical risk, or an upper bound on it.",
    "risks": "The empirical risk of each member of a finite class.",
    "sensitivity": "How far one example can move the prior's centre, in the weights' units.",
    "shards": "The number of shards.",
    "sharpened": "Use this project's sharper form of Lemma 6, or Maurer's constant in McAllester's bound.",
    "sigma": "The prior's standard deviation.",
    "spectral_norms": "The largest singular value of each layer's weights.",
    "transductive": "Bounds the transductive complexity.",
    "width": "The most outputs that any layer has.",
}


def with_arguments(formula: Callable[..., Any]) -> str:
    """Return a formula's docstring, followed by its arguments."""
    listed = [f"    {name}: {MEANINGS[name]}" for name in inspect.signature(formula).parameters]
    return "\n".join([inspect.getdoc(formula) or "", "", "Args:", *listed])
