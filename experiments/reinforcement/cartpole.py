"""Certify a Flax policy on gymnax's CartPole with poles of random length, and run it in Gymnasium.

pip install ".[reinforcement]" && python experiments/reinforcement/cartpole.py
"""

import flax.linen as nn
import gymnasium
import gymnax
import jax
import numpy as np
import optax

import stable_priors as sp

HORIZON = 200
SEED = 7919  # the settings were fixed before this sample was drawn; after any tuning, take a new seed


class Network(nn.Module):
    @nn.compact
    def __call__(self, observation):
        return nn.Dense(2)(nn.tanh(nn.Dense(16)(4 * observation)))


def lengths(count, seed):
    return np.random.default_rng(seed).uniform(0.25, 1.0, count)


environment, defaults = gymnax.make("CartPole-v1")
poles = jax.vmap(lambda length: defaults.replace(length=length, polemass_length=0.1 * length))(
    lengths(1000, SEED)
)
problem = sp.reinforcement.episodes(
    Network(), environment, poles, horizon=HORIZON, limits=(0, HORIZON), seed=SEED
)
task, sample = problem.task, problem.sample


@jax.jit
def centre(fold_out):  # sees only the episodes outside one fold
    return sp.descend(task, fold_out, optax.adam(0.02), steps=150, batch_size=32)


def in_gymnasium(policy, length, seed):
    world = gymnasium.make("CartPole-v1", max_episode_steps=HORIZON)
    world.unwrapped.length, world.unwrapped.polemass_length = length, 0.1 * length
    act, (observation, _), total, ends = policy.episode(seed), world.reset(seed=seed), 0, ()
    while not any(ends):
        observation, reward, *ends, _ = world.step(act(observation))
        total += reward
    return total


def report(name, result):
    mean = np.mean([in_gymnasium(result.policy, length, seed) for seed, length in enumerate(lengths(100, 1))])
    print(f"{name}: return at least {result.bound:.2f} ({result.certificate.grade}), in Gymnasium {mean:.2f}")


prior = sp.priors.unseen(centre, sample, sigma=sp.priors.Ladder.around(0.1))
report("cross-fit", problem.assess(*problem.train(prior, steps=200, batch_size=32), draws=20_000))

prior = sp.priors.trajectory(task, sample, steps=16)
report("trajectory, fixed weights", problem.assess(prior, prior.at_centre()))
