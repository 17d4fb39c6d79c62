"""The margin bounds of Liao, Urtasun and Zemel (2021) for graph networks, with this project's constants.

Each bounds the error rate of fixed weights W, through the posterior N(W, sigma^2 I) and the prior
N(0, sigma^2 I). Node features have norm at most 1. The proofs are in experiments/graphs/README.md.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stable_priors.bounds.numerics import Real, round_up
from stable_priors.bounds.rules import KlRule, Terms, Unseen

MARGINS = 2 ** (np.arange(-96, 32) / 4)
SIGMAS = 2 ** (np.arange(-128, 0) / 4)
_FAILURES = 2.0 ** -np.arange(1, 25)  # the values of 1 - c that are tried, which cost nothing
_SPECTRAL = 12  # above 4 (e - 1)^2
_SVD_ERROR = 1e-9


@dataclass(frozen=True)
class Margin(KlRule):
    """A bound on fixed weights whose margin, under the posterior, moves by at most half of `margin`.

    That fails with probability at most `failure`, at each input. The risk is the share of the sample on
    which the fixed weights have a margin of at most `margin`.

        L <= kinv(risk + failure (1 - risk), (KL + ln(2 sqrt(m) / delta)) / m) / (1 - failure)
    """

    m: int
    margin: Real
    failure: Real
    name: Literal["graph-margin"] = "graph-margin"

    def complexity(self, terms: Terms, log_delta: float) -> Real:
        return Unseen((self.m,)).complexity(terms, log_delta)

    def bound(self, risk: Real, terms: Terms, log_delta: float) -> Real:
        noisy = np.minimum(round_up(risk + self.failure * (1 - risk)), 1)
        return round_up(super().bound(noisy, terms, log_delta) / (1 - self.failure))


class Options(NamedTuple):
    """The margins that one bound may be applied at, as arrays of one shape."""

    margin: NDArray[np.float64]
    failure: NDArray[np.float64]
    kl: NDArray[np.float64]
    candidates: int  # the losses and priors that the ledger must pay for


class Network(ABC):
    """A graph network's matrices as [input, output], with the head last."""

    scale = 1.0  # the scores of `matrices` are the network's, divided by this

    def __init__(self, matrices: Sequence[Any]) -> None:
        self.matrices = [np.asarray(matrix, np.float64) for matrix in matrices]

    @cached_property
    def norms(self) -> NDArray[np.float64]:
        return np.array([np.linalg.norm(matrix, 2) for matrix in self.matrices]) * (1 + _SVD_ERROR)

    @cached_property
    def squared_norm(self) -> float:
        return float(sum(np.sum(matrix**2) for matrix in self.matrices)) * (1 + _SVD_ERROR)

    @property
    def stretches(self) -> NDArray[np.float64]:
        """How far standard normal noise on each matrix stretches its input, on average at most."""
        return np.sqrt([matrix.shape[1] for matrix in self.matrices])

    @abstractmethod
    def largest_scores(self, norms: Real) -> Real:
        """N(s): a bound on the scores' norm, for spectral norms that lie along the last axis."""

    def move(self, radii: Real) -> Real:
        """Bound the change of a margin, if the noise on each matrix stretches its input by these radii."""
        largest = round_up(self.largest_scores(self.norms + radii) * (1 + _SVD_ERROR))
        return math.sqrt(2) * (largest - self.largest_scores(self.norms))

    def bounds(self, m: int, degree: int) -> dict[str, Options]:
        """Return each form of the bound, for m graphs whose largest degree is `degree`."""
        deviations = np.sqrt(2 * np.log(len(self.matrices) / _FAILURES))
        moves = self.move(SIGMAS[:, None, None] * (self.stretches + deviations[:, None]))
        sigmas = np.where(moves <= MARGINS[:, None, None] / 2, SIGMAS[:, None], 0).max(1)
        kl = np.divide(self.squared_norm / 2, sigmas**2, out=np.full(sigmas.shape, np.inf), where=sigmas > 0)
        margin, failure = np.meshgrid(MARGINS, _FAILURES, indexing="ij")
        return {"perturbation": Options(margin, failure, kl, len(MARGINS) * len(SIGMAS))}


class Gcn(Network):
    """Each matrix is scaled to spectral norm 1, which changes no prediction."""

    def __init__(self, matrices: Sequence[Any]) -> None:
        super().__init__(matrices)
        norms = [float(np.linalg.norm(matrix, 2)) or 1.0 for matrix in self.matrices]
        self.matrices = [matrix / norm for matrix, norm in zip(self.matrices, norms, strict=True)]
        self.scale = math.prod(norms)

    def largest_scores(self, norms: Real) -> Real:
        return norms.prod(-1)

    def bounds(self, m: int, degree: int) -> dict[str, Options]:
        layers, margin = len(self.matrices), MARGINS[math.sqrt(2) >= MARGINS]
        reach = self.stretches.max() + math.sqrt(2 * math.log(layers * m))
        kl = _SPECTRAL * (layers * reach / margin) ** 2 * self.squared_norm
        spectral = Options(margin, np.full_like(margin, 1 / m), kl, len(margin))
        with_degree = spectral._replace(kl=kl * (degree + 1.0) ** (layers - 1))
        return super().bounds(m, degree) | {"spectral": spectral, "degree": with_degree}


class MessagePassing(Network):
    """The matrices on the inputs, on the messages and in the head. `degree` bounds the adjacency's norm."""

    def __init__(self, matrices: Sequence[Any], rounds: int, degree: int) -> None:
        super().__init__(matrices)
        self.rounds, self.degree = rounds, degree

    @property
    def stretches(self) -> NDArray[np.float64]:
        """The messages depend on their own matrix's noise, so that needs a bound on its spectral norm."""
        return super().stretches * (1, 2, 1)

    def largest_scores(self, norms: Real) -> Real:
        inputs, messages, head = np.moveaxis(norms, -1, 0)
        return inputs * head * sum((self.degree * messages) ** power for power in range(self.rounds))
