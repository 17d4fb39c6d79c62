"""All of the posterior on one coded predictor, under the prior that gives each word the mass 2^-length."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax

from stable_priors._runtime.weights import Weights, unstack
from stable_priors.bounds.numerics import Real, round_up
from stable_priors.distributions.code import Bits, decode
from stable_priors.distributions.protocols import Family, Fitted, Location, Posterior
from stable_priors.models.tasks import Task


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Decoded(Posterior):
    weights: Weights  # the weights themselves, not a displacement
    length: int = field(metadata={"static": True})  # of the word that they were read from

    is_fixed = True

    def draw_weights(self, task: Task, key: jax.Array) -> Weights:
        return self.weights

    def at_mean(self) -> Posterior:
        return self


@dataclass(frozen=True)
class Coded(Fitted):
    """What a run keeps of a compressed predictor. Every use of it goes through the decoder."""

    word: Bits

    def under(self, at: Location) -> Decoded:
        return Decoded(decode(self.word, unstack(at.centres)[0]), len(self.word))

    def fits(self, like: Weights) -> bool:
        return True  # a word is read against the model's own shapes

    def facts(self) -> dict[str, Any]:
        return {"code_bits": len(self.word)}

    def remark(self) -> str:
        return f"whose weights are decoded from the stored {len(self.word):,} bits"


@dataclass(frozen=True)
class CodeFamily(Family):
    """It has no width, and reads only the shapes of its centre."""

    name, title, accepts = "code", "a prefix-free code", (Coded,)
    has_width = False

    def restored(self, arrays: dict[str, Any]) -> Coded:
        return Coded(arrays["word"] != 0)

    def kl(self, posterior: Decoded, at: Location) -> Real:
        """Bound KL(Q || P) = -ln P(weights) by length ln 2 (Zhou et al. 2019).

        The code is prefix-free, so by Kraft's inequality P's masses sum to at most 1.
        """
        at.only_centre()
        return round_up(posterior.length * math.log(2))
