"""The built-in graph networks of Liao, Urtasun and Zemel (2021). Each maps one padded graph to its logits.

They have no biases, and enforce what the margin bounds assume of a graph, whatever arrays they are given.
"""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx

from stable_priors.certificate import Premise
from stable_priors.models.inputs import Example, describe, is_real, shape_of
from stable_priors.settings.tables import GRAPH_MODELS, ModelSettings

PADDING = Premise(
    "padding",
    "stated",
    "the graphs' padding and node features were fixed without the graphs that are counted, or their choice "
    "is paid for",
)


class _Links(NamedTuple):
    """A graph's edges, each in both directions. Those that do not join two of its nodes have weight 0."""

    senders: jax.Array
    receivers: jax.Array
    weights: jax.Array

    @classmethod
    def of(cls, edges: jax.Array, mask: jax.Array) -> "_Links":
        pairs = jnp.concatenate([edges, edges[:, ::-1]]).astype(jnp.int32)
        ends = jnp.clip(pairs, 0, len(mask) - 1)
        return cls(ends[:, 0], ends[:, 1], ((ends == pairs) & mask[ends]).all(1).astype(jnp.float32))

    def degrees(self, nodes: int) -> jax.Array:
        return jax.ops.segment_sum(self.weights, self.receivers, nodes)

    def scaled(self, factors: jax.Array) -> "_Links":
        return self._replace(weights=self.weights * factors)

    def __call__(self, states: jax.Array) -> jax.Array:
        """Multiply by the weighted adjacency matrix."""
        return jax.ops.segment_sum(self.weights[:, None] * states[self.senders], self.receivers, len(states))


class Gcn(nnx.Module):
    """H_k = relu(G H_(k-1) W_k) with G = D^-1/2 (A + I) D^-1/2, and a head on the mean over the nodes."""

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        widths = settings.widths
        first = _layer(shape[-1], widths[0], 2, settings, rngs)
        later = [_layer(*pair, 2 / pair[0], settings, rngs) for pair in pairwise(widths)]
        self.hidden = nnx.List([first, *later])
        self.head = _layer(widths[-1], classes, 1 / widths[-1], settings, rngs)

    def __call__(self, nodes: jax.Array, edges: jax.Array, mask: jax.Array) -> jax.Array:
        links, states = _Links.of(edges, mask), _in_unit_ball(nodes, mask)
        degrees = links.degrees(len(mask)) + 1
        links = links.scaled(jax.lax.rsqrt(degrees[links.senders] * degrees[links.receivers]))
        for layer in self.hidden:
            states = jax.nn.relu(layer(states / degrees[:, None] + links(states)))
        return self.head(_node_mean(states, mask))


class MessagePassing(nnx.Module):
    """H_k = relu(X W_1 + tanh(A tanh(H_(k-1))) W_2) from H_0 = 0, and a head on the mean over the nodes.

    An edge whose end has more than `degree` neighbours counts for less, so that ||A|| is at most `degree`.
    """

    def __init__(self, settings: ModelSettings, shape: tuple[int, ...], classes: int, rngs: nnx.Rngs) -> None:
        width, *later = settings.widths
        if set(later) != {width}:
            raise ValueError(
                "message-passing shares its weights among its rounds, so model.hidden must give one width "
                f"for each of two or more rounds, such as [16, 16], got {list(settings.widths)}"
            )
        self.rounds, self.degree = len(settings.widths), settings.degree
        self.inputs = _layer(shape[-1], width, 2, settings, rngs)
        self.messages = _layer(width, width, 1 / width, settings, rngs)
        self.head = _layer(width, classes, 1 / width, settings, rngs)

    def __call__(self, nodes: jax.Array, edges: jax.Array, mask: jax.Array) -> jax.Array:
        links, own = _Links.of(edges, mask), self.inputs(_in_unit_ball(nodes, mask))
        degrees = jnp.maximum(links.degrees(len(mask)), self.degree)
        links = links.scaled(self.degree / jnp.maximum(degrees[links.senders], degrees[links.receivers]))
        states = jax.nn.relu(own)
        for _ in range(self.rounds - 1):
            states = jax.nn.relu(own + self.messages(jnp.tanh(links(jnp.tanh(states)))))
        return self.head(_node_mean(states, mask))


def shape_taken(settings: ModelSettings, example: Example) -> tuple[int, ...]:
    """Return the shape that sizes a model's weights. For a graph network, that is its node features'."""
    if settings.name not in GRAPH_MODELS:
        return shape_of(example)
    if not _is_graph(example):
        raise ValueError(
            f"{settings.name} takes graphs as sp.graphs.pad makes them: a dict of `nodes` (reals, as "
            "[node, feature]), `edges` (whole numbers, as [edge, 2]) and `mask` (booleans, as [node]); got "
            f"examples of {describe(example)}"
        )
    return shape_of(example["nodes"])


def _is_graph(example: Example) -> bool:
    if not isinstance(example, dict) or set(example) != {"nodes", "edges", "mask"}:
        return False
    nodes, edges, mask = (shape_of(example[name]) for name in ("nodes", "edges", "mask"))
    return (
        (len(nodes), edges[1:], mask) == (2, (2,), nodes[:1])
        and is_real(example["nodes"])
        and example["edges"].dtype.kind in "iu"
        and example["mask"].dtype.kind == "b"
    )


def _layer(inputs: int, outputs: int, variance: float, settings: ModelSettings, rngs: nnx.Rngs) -> nnx.Linear:
    normal = nnx.initializers.normal(settings.gain * variance**0.5)
    return nnx.Linear(inputs, outputs, use_bias=False, kernel_init=normal, rngs=rngs)


def _in_unit_ball(nodes: jax.Array, mask: jax.Array) -> jax.Array:
    """Zero the padding, which then stays zero in every layer, and cut each node's features to norm 1."""
    nodes = jnp.where(mask[:, None], nodes, 0)
    return nodes * jax.lax.rsqrt(jnp.maximum(jnp.sum(nodes * nodes, 1, keepdims=True), 1))


def _node_mean(states: jax.Array, mask: jax.Array) -> jax.Array:
    return states.sum(0) / jnp.maximum(mask.sum(dtype=states.dtype), 1)


GRAPH_NETWORKS = {"gcn": Gcn, "message-passing": MessagePassing}
