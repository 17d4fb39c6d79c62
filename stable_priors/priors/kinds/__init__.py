"""The built-in kinds of prior. A new one needs its own file and one line in this table."""

from stable_priors.priors.kinds import (
    compression,
    cross_fit,
    data_free,
    fold_mixture,
    hold_out,
    measured,
    proved,
    shards,
    split,
    trajectory,
)
from stable_priors.priors.recipe import Recipe

RECIPES: dict[str, type[Recipe]] = {
    recipe.name: recipe
    for recipe in (
        proved.Proved,
        measured.Measured,
        trajectory.Trajectory,
        cross_fit.CrossFit,
        split.Split,
        fold_mixture.FoldMixture,
        data_free.DataFree,
        shards.Shards,
        proved.Laplace,
        proved.Grid,
        compression.Compression,
        hold_out.HoldOut,
    )
}
