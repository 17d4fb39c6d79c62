"""The bounds of reinforcement learning, each beside its control."""

from collections.abc import Iterator

from stable_priors.checks import policies, tables
from stable_priors.checks.plan import Plan
from stable_priors.checks.results import Finding
from stable_priors.checks.trained import FEWEST_SAMPLES

NOISE = {"episodes": policies.guesses, "logged": policies.logged_guesses}


def check(plan: Plan) -> Iterator[Finding]:
    repeats = max(plan.pipeline_repeats // (1 if plan.full else 10), FEWEST_SAMPLES)
    yield from tables.on_the_chain(plan, repeats)
    yield from tables.on_many_actions(plan)
    yield from tables.on_a_bandit(plan, repeats)
    yield from policies.on_agreement(plan, repeats)
    for name, draw in NOISE.items():
        yield from policies.on_pure_noise(plan, repeats, name, draw)
    yield from policies.on_values(plan, repeats)
