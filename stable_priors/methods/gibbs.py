"""The Gibbs posterior with the least bound."""

import math

import numpy as np

from stable_priors.bounds.categorical import gibbs, kl_from_logs, normalise
from stable_priors.bounds.numerics import Real, argmin, round_up
from stable_priors.bounds.rules import Rule, Terms
from stable_priors.certificate import Certificate, Ledger, Premise, Risk

_SHARPEST = 1e4  # times the number of examples


def best_gibbs(
    risks: Real, log_prior: Real, rule: Rule, ledger: Ledger, premises: tuple[Premise, ...]
) -> tuple[Certificate, Real]:
    """Certify one independent choice in each row of risks[row, choice], where the rows' risks add up.

    Gibbs posteriors at one temperature have the least risk for their KL, so only that is searched.
    """

    def posterior(sharpness: Real) -> tuple[Real, Real, Terms]:
        log_masses = normalise(log_prior + gibbs(risks, np.expm1(sharpness)[..., None, None]))
        masses = np.exp(log_masses)
        risk = np.clip(round_up((masses * risks).sum((-2, -1))), 0, 1)
        return masses, risk, Terms(kl_from_logs(log_masses, log_prior).sum(-1))

    log_delta = ledger.log_delta(rule.events)
    best = argmin(lambda t: rule.bound(*posterior(t)[1:], log_delta), 0, math.log(_SHARPEST * rule.m))
    masses, risk, terms = posterior(np.asarray(best))
    return Certificate(rule, Terms(float(terms.kl)), Risk(float(risk)), ledger, premises), masses
