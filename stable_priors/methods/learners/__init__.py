"""Three PAC learners of shallow networks, and a hold-out certificate for what they return."""

from stable_priors.methods.learners.certifying import Certified, certify
from stable_priors.methods.learners.kernel import KernelPredictor, alphatron, alphatron_bound
from stable_priors.methods.learners.network import Network
from stable_priors.methods.learners.sphere import funk_hecke, sphere_descent
from stable_priors.methods.learners.subspace import positive_relu

__all__ = [
    "Certified",
    "KernelPredictor",
    "Network",
    "alphatron",
    "alphatron_bound",
    "certify",
    "funk_hecke",
    "positive_relu",
    "sphere_descent",
]
