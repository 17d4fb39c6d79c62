"""Run a model under independent Gaussian weights, drawing as few numbers as is exact.

An array that one example touches once, in a product with a vector, makes that product a vector of
independent Gaussians, which is drawn in its place. Every other array gets real draws: sampling the
outputs of a convolution, a recurrent layer or any reused weight independently would be another, wrong,
distribution. So would noise that is added after a product has been rounded to bfloat16.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from stable_priors._runtime.weights import Weights
from stable_priors.data.trees import Tree
from stable_priors.models.convolutions import for_drawn_weights
from stable_priors.models.inputs import Example, Signature
from stable_priors.models.program import bind, downstream, run, variables
from stable_priors.models.tasks import Apply, Task

_LEAST_RESOLVED = 1e-28
_SHIFTS = {"add", "reshape", "squeeze", "broadcast_in_dim"}
_BANDS = 4  # with one, the wide variances of inputs that are always blank would count for the others


class _LowRank(NamedTuple):
    """A matrix as a sum of outer products of two vectors, which are stacked on the first axis."""

    inputs: jax.Array  # each has the matrix's own axes
    outputs: jax.Array  # each has the shape of the matrix's product with a vector

    @classmethod
    def of(cls, matrix: jax.Array, summed: Sequence[int], shape: tuple[int, ...]) -> "_LowRank":
        """Band the inputs by their mean entry. Keep each input's sum, and each output's over each band."""
        means = matrix.mean([at for at in range(matrix.ndim) if at not in summed], keepdims=True)
        bands = jnp.digitize(means, jnp.linspace(means.min(), means.max(), _BANDS + 1)[1:-1])

        def term(band: jax.Array) -> "_LowRank":
            sums = jnp.where(bands == band, matrix, 0).sum(summed).reshape(shape)
            return cls(jnp.where(bands == band, means, 0), sums / jnp.where(sums.any(), sums.mean(), 1))

        return jax.vmap(term)(jnp.arange(_BANDS))


class Squares(NamedTuple):
    """An array's squares in units of its largest entry, so that only extreme cases underflow."""

    relative: Any  # an array, or in training a `_LowRank`
    unit: jax.Array

    @classmethod
    def of(cls, values: "jax.Array | Squares") -> "Squares":
        if isinstance(values, Squares):
            return values
        unit = jax.lax.stop_gradient(jnp.abs(values).max())
        return cls(jnp.square(values / jnp.where(unit == 0, 1, unit)), unit)


class NoisyModel:
    """A model's one-example program, rewritten to take its weights' noise as standard normals."""

    def __init__(self, apply: Apply, weights: Weights, example: Example) -> None:
        self._program = jax.make_jaxpr(apply)(weights, example)
        self._structure: Any = jax.tree.structure(weights)
        leaves = jax.tree.leaves(weights)
        self._products = _vector_products(self._program.jaxpr, len(leaves))
        outputs = {leaf: variable.aval for variable, (leaf, _) in self._products.items()}
        shapes = [outputs.get(index, leaf) for index, leaf in enumerate(leaves)]
        self.noise: Weights = jax.tree.unflatten(
            self._structure, [jax.ShapeDtypeStruct(s.shape, s.dtype) for s in shapes]
        )
        """The shapes of the normals that one example needs."""
        self.local: Weights = jax.tree.unflatten(
            self._structure, [index in outputs for index in range(len(leaves))]
        )
        """For each array, whether its product is drawn in its place."""
        self._biases = _biases(self._program.jaxpr, len(leaves), self._products)
        needed = [
            s.update(shape=(0,)) if i in self._biases.values() else s
            for i, s in enumerate(jax.tree.leaves(self.noise))
        ]
        self.least_noise: Weights = jax.tree.unflatten(self._structure, needed)
        """Those of the normals that a call reads: a bias's noise is drawn with that of its product."""
        jaxpr, self._last = self._program.jaxpr, next(reversed(self._products), None)
        self.outputs: int = math.prod(jaxpr.outvars[0].aval.shape)
        self.ends_in_product: bool = (
            self._last is not None
            and math.prod(self._last.aval.shape) == self.outputs
            and all(equation.primitive.name in _SHIFTS for equation in downstream(jaxpr.eqns, [self._last]))
        )
        """Whether the outputs are the last such product, but for a shift."""

    def __call__(self, mean: Weights, scale: Weights, noise: Weights, x: Tree) -> jax.Array:
        """Return logits distributed as under N(mean, scale^2). Each scale is a scalar or a full array.

        Noise that underflows would still be credited in KL, so then the logits are NaN: an error.
        """
        outputs, _, resolved = self._run(mean, scale, noise, x, None, self._biases)
        return jnp.where(resolved, outputs, jnp.nan)

    def prepared(self, scale: Weights) -> Weights:
        """Return a stand-in for `scale`, with the work that no example or draw changes already done."""
        return jax.tree.map(lambda leaf, local: Squares.of(leaf) if local else leaf, scale, self.local)

    def is_hidden(self, least: int) -> Weights:
        """For each array, whether it has this many entries, and its product is drawn but is not the last."""
        hidden = {leaf for output, (leaf, _) in self._products.items() if output is not self._last}
        weights = self._program.in_avals[: self._structure.num_leaves]
        return self._structure.unflatten([at in hidden and w.size >= least for at, w in enumerate(weights)])

    def coarse(self, scale: Weights, chosen: Weights) -> Weights:
        """For training: `scale`, with stand-ins of low rank for the chosen hidden arrays' variances."""
        scales, is_chosen = map(self._structure.flatten_up_to, (scale, chosen))
        for equation in self._program.jaxpr.eqns:
            leaf, side = self._products.get(next(iter(equation.outvars), None), (None, None))
            if leaf is not None and is_chosen[leaf]:
                squares, unit = Squares.of(scales[leaf])
                summed = equation.params["dimension_numbers"][0][side]
                scales[leaf] = Squares(_LowRank.of(squares, summed, equation.outvars[0].aval.shape), unit)
        return self._structure.unflatten(scales)

    def unchecked(self, mean: Weights, scale: Weights, noise: Weights, x: Tree) -> jax.Array:
        """For training: the same, whether or not any noise underflows."""
        return self._run(mean, scale, noise, x, None, {})[0]

    def before_last_noise(
        self, mean: Weights, scale: Weights, noise: Weights, x: Tree
    ) -> tuple[jax.Array, jax.Array]:
        """For training: the logits without the last product's noise, and that noise's standard deviation."""
        return self._run(mean, scale, noise, x, self._last, {})[:2]

    def _run(
        self, mean: Weights, scale: Weights, noise: Weights, x: Tree, spare: Any, biases: dict[Any, int]
    ) -> Any:
        means, scales, noises, local = map(self._structure.flatten_up_to, (mean, scale, noise, self.local))
        local = [kept or leaf in biases.values() for leaf, kept in enumerate(local)]
        drawn = [w if kept else w + s * n for w, s, n, kept in zip(means, scales, noises, local, strict=True)]
        spared, resolved = None, jnp.bool_(True)

        def add_noise(equation: Any, operation: Callable[..., Any], operands: list[Any]) -> Any:
            nonlocal spared, resolved
            result, output = operation(*operands), next(iter(equation.outvars), None)
            if output not in self._products:
                return result
            leaf, side = self._products[output]
            vector, spread = Squares.of(operands[1 - side].astype(result.dtype)), Squares.of(scales[leaf])
            deviation, accurate = _deviation(operation, vector, spread, side)
            resolved &= accurate
            if output in biases:
                bias = scales[biases[output]]
                deviation = jnp.hypot(deviation, bias.reshape(result.shape) if jnp.ndim(bias) else bias)
            if output is spare:
                spared = jnp.broadcast_to(deviation, result.shape).ravel()
                return result
            return (result + deviation * noises[leaf]).astype(result.dtype)

        jaxpr = self._program.jaxpr
        (outputs,) = run(
            jaxpr.eqns, bind(self._program, [*drawn, *jax.tree.leaves(x)]), jaxpr.outvars, add_noise
        )
        return outputs, spared, resolved


def noisy_model(task: Task, may_tile: bool = False) -> NoisyModel:
    """With `may_tile`, convolutions may take Winograd's form, and so round otherwise than `task.apply`."""
    leaves, structure = jax.tree.flatten(task.initial)
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    context = jax.default_matmul_precision.value, jax.sharding.get_abstract_mesh()
    return _noisy_model(task.apply, structure, shapes, Signature.of(task.example), may_tile, context)


@cache  # tracing fixes the precision and the mesh of each product, so those are part of the key
def _noisy_model(
    apply: Apply, structure: Any, leaves: Any, inputs: Signature, may_tile: bool, _: Any
) -> NoisyModel:
    return NoisyModel(
        for_drawn_weights(apply) if may_tile else apply, structure.unflatten(leaves), inputs.example
    )


def _vector_products(jaxpr: Any, leaves: int) -> dict[Any, tuple[int, int]]:
    """Map each product with a vector that is an array's only use to (that array, its side)."""
    index = {variable: leaf for leaf, variable in enumerate(jaxpr.invars[:leaves])}
    uses, products = _uses(jaxpr), {}
    for equation in jaxpr.eqns:
        if equation.primitive.name != "dot_general":
            continue
        contracted, _ = equation.params["dimension_numbers"]
        for side, weight in enumerate(equation.invars):
            other = equation.invars[1 - side].aval.shape
            is_vector = math.prod(other) == math.prod(other[axis] for axis in contracted[1 - side])
            is_sole_use = variables([weight]) and weight in index and uses[weight] == 1
            if is_vector and is_sole_use and not _rounds(equation, weight):
                products[equation.outvars[0]] = (index[weight], side)
    return products


def _rounds(product: Any, weight: Any) -> bool:
    """Whether a product has less precision than its weights, so that its value is not Gaussian."""
    has_algorithm = not isinstance(product.params["precision"], tuple | None)
    return has_algorithm or product.outvars[0].aval.dtype != weight.aval.dtype


def _biases(jaxpr: Any, leaves: int, products: dict[Any, Any]) -> dict[Any, int]:
    """Map a product to the array that is added to it entry by entry, if neither has any other use."""
    uses, biases = _uses(jaxpr), {}
    # The variables that hold an array's entries in their own order, and are its only use.
    holds = {variable: leaf for leaf, variable in enumerate(jaxpr.invars[:leaves]) if uses[variable] == 1}
    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, variables(equation.invars)
        if name == "reshape" and equation.params["dimensions"] is None:
            if operands and operands[0] in holds and uses[equation.outvars[0]] == 1:
                holds[equation.outvars[0]] = holds[operands[0]]
        elif name == "add" and len(operands) == 2:
            for product, bias in (operands, operands[::-1]):
                alone = product in products and uses[product] == 1
                if alone and bias in holds and bias.aval.shape == product.aval.shape:
                    biases[product] = holds[bias]
    return biases


def _uses(jaxpr: Any) -> Counter[Any]:
    return Counter(
        variables([*(atom for equation in jaxpr.eqns for atom in equation.invars), *jaxpr.outvars])
    )


def _deviation(
    product: Callable[..., Any], vector: Squares, scale: Squares, side: int
) -> tuple[jax.Array, jax.Array]:
    """Return the standard deviation of a vector's product with the weights, and whether float32 holds it."""

    def through(squares: jax.Array) -> Any:
        operands = (vector.relative, squares) if side else (squares, vector.relative)
        return product(*operands) if squares.ndim else vector.relative.sum() * squares

    if isinstance(scale.relative, _LowRank):
        variance = jnp.tensordot(jax.vmap(through)(scale.relative.inputs).ravel(), scale.relative.outputs, 1)
    else:
        variance = through(scale.relative)
    positive = variance > _LEAST_RESOLVED
    deviation = vector.unit * scale.unit * jnp.where(positive, jnp.sqrt(jnp.where(positive, variance, 1)), 0)
    return deviation, (vector.unit == 0) | (scale.unit == 0) | jnp.all(deviation > _LEAST_RESOLVED)
