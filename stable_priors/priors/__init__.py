"""Priors: the constructors that earn a rule, and the recipes that are written on them."""

from stable_priors.distributions.protocols import Family
from stable_priors.priors.constructors import data_free, proved, shards, split, stable, unseen
from stable_priors.priors.grounds import Grounds
from stable_priors.priors.ladder import Ladder
from stable_priors.priors.prior import Prior
from stable_priors.priors.recipe import Recipe
from stable_priors.priors.trajectories import trajectory

__all__ = [
    "Family",
    "Grounds",
    "Ladder",
    "Prior",
    "Recipe",
    "data_free",
    "proved",
    "shards",
    "split",
    "stable",
    "trajectory",
    "unseen",
]
