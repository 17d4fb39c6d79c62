"""Reinforcement learning: bounds on a policy's return, and on the error of its values."""

from stable_priors.methods.tabular.bandit import certify_bandit
from stable_priors.methods.tabular.model_based import certify_model_based
from stable_priors.methods.tabular.model_free import certify_model_free
from stable_priors.methods.tabular.transitions import Transitions
from stable_priors.reinforcement.logs import logged
from stable_priors.reinforcement.policies import Policy
from stable_priors.reinforcement.simulation import episodes
from stable_priors.reinforcement.values import Bootstrap, policy_evaluation

__all__ = [
    "Bootstrap",
    "Policy",
    "Transitions",
    "certify_bandit",
    "certify_model_based",
    "certify_model_free",
    "episodes",
    "logged",
    "policy_evaluation",
]
