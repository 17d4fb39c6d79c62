"""Quick fixed predictors, and the models and tables that they are made from."""

from functools import cache

import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import linen as nn
from flax import nnx

import stable_priors as sp
from stable_priors.settings.config import configure
from tests.small import blobs

X, Y = blobs(300)
NEW = blobs(300, seed=1)[0]
SHORT = {"prior.steps": 20, "prior.learning_rate": 0.05, "prior.optimiser": "adam"}
LABELS = np.array(["007", "=1+1", 'né, "so"'])


def fixed(model="linear", x=X, y=Y, settings=None, **arguments):
    config = configure(None, SHORT | (settings or {}))
    return sp.certify(model, x, y, prior="hold-out", config=config, **arguments)


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, name="norm")(nn.Dense(5, name="body")(x))
        return nn.Dense(3, name="head")(nn.relu(x))


class Dropped(nnx.Module):
    def __init__(self, rngs):
        self.body = nnx.Linear(6, 5, param_dtype=jnp.bfloat16, rngs=rngs)
        self.drop = nnx.Dropout(0.5, rngs=rngs)
        self.head = nnx.Linear(5, 3, param_dtype=jnp.bfloat16, rngs=rngs)

    def __call__(self, x):
        return self.head(self.drop(jnp.tanh(self.body(x))))


@cache
def pretrained():
    """Its body is frozen, in bfloat16, and it holds random keys."""
    return fixed(Dropped(nnx.Rngs(0)), weights="independent", trainable="head")


def table(rows=300, seed=0):
    """Text as a file holds it: an id, prices with a unit, words, missing cells, and times in seconds."""
    x, y = blobs(rows, seed)
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"{n:05}" for n in random.permutation(rows)],
            "price": [f"${1000 + 100 * v:,.2f}" for v in x[:, 0]],
            "town": np.where(x[:, 1] > 1.5, "Köln", random.choice(["Bonn", "", "New York"], rows)),
            "size": np.where(random.random(rows) < 0.1, "?", x[:, 3].round(2).astype(str)),
            "time": (1.7e9 + x[:, 2].astype(float)).round(2).astype(str),
        }
    )
    return frame, LABELS[y]


TABLE = {"features.ignore": ["id"], "features.set_aside": 60}
