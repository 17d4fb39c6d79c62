"""Seeded arguments for every public bound, over the range that the package promises."""

import inspect
import math

import numpy as np

from stable_priors import bounds

# The rest are no bounds on their own, have no closed form, or have their oracle elsewhere.
CLOSED_FORMS = sorted(
    set(bounds.__all__) - {"lemma3", "gibbs_log_eta", "gaussian_epsilon", "hold_out", "spectral_margin"}
)


def arguments(name, seed):
    """Seeds 0 to 3 are the corners of m in [8, 1e9] and delta in [1e-30, 0.5]."""
    random = np.random.default_rng(seed)

    def spread(low, high):
        return math.exp(random.uniform(math.log(low), math.log(high)))

    m = (8, 10**9)[seed % 2] if seed < 4 else round(spread(8, 1e9))
    delta = (1e-30, 0.5)[seed // 2] if seed < 4 else spread(1e-30, 0.5)
    risk, kl = (0.0, spread(1e-9, 1), random.random())[seed % 3], spread(1e-3, m)
    epsilon, sigma = spread(0.01 / m, 3 / math.sqrt(m)), spread(1e-4, 10)
    values = {
        **dict.fromkeys(("risk", "q", "mean"), risk),
        **dict.fromkeys(("m", "draws"), m),
        **dict.fromkeys(("kl", "mu"), kl),
        **{key: spread(0.01, 30) for key in ("alpha", "log_cover", "log_hypotheses", "g", "d_inf")},
        **{
            key: spread(0.1, 1) / math.sqrt(m)
            for key in ("rademacher", "transductive", "absolute", "diamond")
        },
        "delta": delta,
        "c": kl / m,
        "n": round(m * spread(0.5, 4)),
        "kls": [kl, spread(1e-3, m)],
        "fold_sizes": [m, m + 1],
        "epsilon": epsilon,
        "beta": epsilon,
        "sigma": sigma,
        "sensitivity": sigma * epsilon,
        "distance": sigma * math.sqrt(kl),
        "moment": spread(1e-4, 1),
        "shards": round(spread(1, m)),
        "clip": sigma * spread(0.1, 10),
        "log_eta": -spread(1, 1e4),
        "log_prior_delta": -17.0 * m - 100,
        "divergence": ("max", "l1")[random.integers(2)],
        "sharpened": bool(random.integers(2)),
        "ratio": spread(1.2, 4),
        "lam": random.uniform(0.01, 1.99),
        "comparator": ("linear", "catoni")[random.integers(2)],
        "rate": spread(1 / math.sqrt(m), 10),
        "errors": round(risk * m),
        "gibbs_risk": risk,
        "risks": [risk, *random.random(2).tolist()],
        "prior": random.dirichlet(np.ones(3)).tolist(),
        "folds": round(spread(2, min(m, 64))),
        "leak": spread(1e-3, m),
        "margin": spread(0.5, 1.4),
        "spectral_norms": [2.0, 0.5],
        "frobenius_norms": [2.5, 0.5],
        "width": 2,
        "radius": 1.0,
    }
    taken = inspect.signature(getattr(bounds, name)).parameters
    return {key: values[key] for key in taken if key != "log_moment"}  # a named comparator has its own
