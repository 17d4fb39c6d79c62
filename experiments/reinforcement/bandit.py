"""Lower bounds on a policy's reward from a bandit's log: for a table, and for a Flax network.

python experiments/reinforcement/bandit.py
"""

import flax.linen as nn
import jax
import numpy as np
import optax

import stable_priors as sp
from stable_priors.checks import processes

source, found = np.random.default_rng(0), []
for _ in range(200):
    result = sp.reinforcement.certify_bandit(*processes.bandit_log(20_000, source), shape=(20, 5), cap=5)
    found.append((result.bound, (result.policy * processes.BANDIT).sum(1).mean()))
bound, truth = np.median(found, 0)
print(
    f"a table: median bound {bound:.4f}, truly {truth:.4f}, {sum(b > t for b, t in found)} violations in 200"
)


class Network(nn.Module):
    @nn.compact
    def __call__(self, context):
        return nn.Dense(5)(nn.tanh(nn.Dense(32)(context)))


def mean_rewards(contexts, actions):
    """The action that names the largest of the first five features earns 0.8, and any other 0.3."""
    return np.where(actions == contexts[:, :5].argmax(1), 0.8, 0.3)


source = np.random.default_rng(1)
contexts, fresh = source.standard_normal((2, 20_000, 10), np.float32)
actions = source.integers(5, size=20_000)
rewards = source.random(20_000) < mean_rewards(contexts, actions)
problem = sp.reinforcement.logged(Network(), contexts, actions, rewards, np.full(20_000, 0.2), cap=5)
task, sample, sigma = problem.task, problem.sample, sp.priors.Ladder.around(0.1)


@jax.jit
def centre(part):
    return sp.descend(task, part, optax.adam(0.01), steps=500, batch_size=256)


def report(name, prior, posterior, **options):
    result = problem.assess(prior, posterior, **options)
    policy, keys = result.policy, jax.random.split(jax.random.key(1), (2, len(fresh)))
    chosen = jax.vmap(policy.act)(jax.vmap(policy.weights)(keys[0]), fresh, keys[1])
    truth = mean_rewards(fresh, np.asarray(chosen)).mean()
    print(f"{name}: at least {result.bound:.4f} ({result.certificate.grade}), on new contexts {truth:.4f}")


prior = sp.priors.trajectory(task, sample)
report("trajectory, fixed weights", prior, prior.at_centre())

priors = {
    "data-free": sp.priors.data_free(task, sample, sigma=sigma),
    "proved": sp.priors.proved(task, sample, steps=1, learning_rate=30.0, clip=0.1, sigma=sigma),
    "shards": sp.priors.shards(centre, sample, shards=20, clip=1.0, sigma=sigma),
    "cross-fit": sp.priors.unseen(centre, sample, sigma=sigma),
}
for name, prior in priors.items():
    report(name, *problem.train(prior, steps=1000, batch_size=512), draws=1_000_000)
