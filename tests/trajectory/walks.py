"""A small walk, and ways to look inside it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import stable_priors as sp
from stable_priors.trajectory import walk as walking
from stable_priors.trajectory.plan import Plan
from stable_priors.trajectory.survey import Slice
from tests.small import blobs

PLAN = Plan(steps=4, learning_rate=0.2, noise=0.5, directions=20.0, output_clip=0.5, reach=1.0)
PARTS = [np.arange(fold, 100, 3) for fold in range(3)]  # of unequal sizes, so two are padded
SAMPLE, ASIDE = sp.data.Sample(*blobs(100)), sp.data.Sample(*blobs(24, seed=1))


@cache
def network():
    return sp.models.task("mlp", SAMPLE, hidden=[5], activation="tanh")


def small_walk(task=None, sample=SAMPLE, **plan):
    task = task or network()
    copies = np.stack([ASIDE.x + 0.1, ASIDE.x - 0.1]) if "consistency" in plan else None
    return walking.Walk(task, sample, PARTS, Slice.of(task, ASIDE, copies), replace(PLAN, **plan), 0)


def watched(follow):
    """Return the trajectory, and for each step the neighbours' means and the release y."""
    means, ys, release = [], [], walking.release

    def watching(rows, *arguments):
        made = release(rows, *arguments)
        means.append(np.asarray(rows)), ys.append(made.y)
        return made

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(walking, "release", watching)
        return follow(), np.array(means), np.array(ys)


def rewritten(rows, x=None, sample=SAMPLE):
    """Give these rows other inputs and labels."""
    new_x, new_y = sample.rows.x.copy(), sample.rows.y.copy()
    new_x[rows], new_y[rows] = -3 * new_x[rows] if x is None else x, (new_y[rows] + 1) % 3
    return sample.with_rows(sp.data.Sample(new_x, new_y))
