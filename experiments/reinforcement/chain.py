"""The bounds of Milani Fard et al. on a chain of six states, and a bound on the return of its 64 policies.

python experiments/reinforcement/chain.py
"""

import math

import numpy as np

import stable_priors as sp
from stable_priors.checks import processes

source, chain = np.random.default_rng(0), processes.chain()
values, optimal = chain.values(processes.UPWARD), chain.optimal_table()
sample = processes.transitions(chain, 10_000, source)

print(f"model-based: the optimal value at state 0 is {values[0]:.4f}")
earlier = processes.transitions(processes.chain(np.array([0.3, 0.7])), 10_000, source)
transferred = 0.9 * sp.reinforcement.certify_model_based(earlier).posterior + 0.1 / 64
for name, prior in {"uniform prior": None, "prior from another chain": transferred}.items():
    result = sp.reinforcement.certify_model_based(sample, prior=prior)
    truth = result.posterior @ chain.values(result.policies)[:, 0]
    print(f"  {name}: radius {result.radius:.4f}, value at least {result.bound:.4f}, truly {truth:.4f}")
certificate = result.certificate
radius = result.largest * certificate.rule.cost(0, sp.Terms(math.log(64)), certificate.log_delta)
print(f"  one policy of 64: radius {radius:.4f}")

print("model-free: the largest error of the action values")
other = earlier.model.optimal_table()
for name, prior in {
    "any table": None,
    "prior N(2.5, 2.5^2)": (2.5, 2.5),
    "another chain": (other, 0.3),
}.items():
    result = sp.reinforcement.certify_model_free(sample, prior=prior)
    certificate = result.certificate
    last = sample.largest * certificate.rule.radius(0, math.log(0.05))
    truth = np.abs(result.posterior.draw(10_000, source) - optimal).max((1, 2)).mean()
    print(f"  {name}: at most {result.bound:.4f}, truly {truth:.4f}; last term at KL = 0: {last:.4f}")

print("policy evaluation: the mean squared error of the values")
for steps in (1, 5, 20):
    problem = sp.reinforcement.policy_evaluation(
        lambda table, state: table[state],
        **processes.rollouts(100_000, steps, source),
        params=np.full(6, 2.5, np.float32),
        weights="independent",
    )
    prior = sp.priors.data_free(problem.task, problem.sample, sigma=2.5)
    result = problem.assess(prior, problem.least_squares(prior), draws=4_000_000)
    states = problem.sample.x["first"]
    truth = np.mean((result.values(states, seed=0) - values[states]) ** 2)
    print(f"  rollouts of {steps}: at most {result.bound:.4f}, truly {truth:.4f}")

result = sp.certify_finite(1 - processes.episode_returns(2000, source), g=0)
truth = result.posterior @ processes.expected_returns()
print(f"episodes: mean reward at least {1 - result.certificate.bound:.4f}, truly {truth:.4f}")
