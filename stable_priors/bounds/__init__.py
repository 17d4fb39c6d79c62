"""Numbers in, number out. Nothing here imports JAX."""

from stable_priors.bounds import binomial, classical, convex, lemmas, margin
from stable_priors.bounds.arguments import checked
from stable_priors.bounds.closed_forms import (
    corollary1,
    cross_fit,
    gaussian_one_step,
    gaussian_shards,
    gaussian_stable,
    jackknife,
    maurer,
    renyi_stable,
    theorem1,
    theorem2,
    theorem3,
    theorem4,
    theorem5,
    theorem6,
)
from stable_priors.bounds.epsilon import gaussian_epsilon, gaussian_l1, gibbs_epsilon, gibbs_log_eta
from stable_priors.bounds.kl import kl_inverse, monte_carlo

lemma1 = checked(lemmas.lemma1)
lemma2 = checked(lemmas.lemma2)
lemma3 = checked(lemmas.lemma3)
lemma4 = checked(lemmas.lemma4)
lemma5 = checked(lemmas.lemma5)
lemma6 = checked(lemmas.lemma6)
lemma7 = checked(lemmas.lemma7)
massart = checked(lemmas.massart)
absolute_limit = checked(lemmas.absolute_limit)

mcallester = checked(classical.mcallester)
catoni = checked(classical.catoni)
thiemann = checked(classical.thiemann)
finite_class = checked(classical.finite_class)
donsker_varadhan = checked(classical.donsker_varadhan)
majority_vote = checked(classical.majority_vote)
germain = checked(convex.germain)
hold_out = checked(binomial.hold_out)
spectral_margin = checked(margin.spectral_margin)

__all__ = [
    "absolute_limit",
    "catoni",
    "corollary1",
    "cross_fit",
    "donsker_varadhan",
    "finite_class",
    "gaussian_epsilon",
    "gaussian_l1",
    "gaussian_one_step",
    "gaussian_shards",
    "gaussian_stable",
    "germain",
    "gibbs_epsilon",
    "gibbs_log_eta",
    "hold_out",
    "jackknife",
    "kl_inverse",
    "lemma1",
    "lemma2",
    "lemma3",
    "lemma4",
    "lemma5",
    "lemma6",
    "lemma7",
    "majority_vote",
    "massart",
    "maurer",
    "mcallester",
    "monte_carlo",
    "renyi_stable",
    "spectral_margin",
    "theorem1",
    "theorem2",
    "theorem3",
    "theorem4",
    "theorem5",
    "theorem6",
    "thiemann",
]
