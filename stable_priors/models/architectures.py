"""One view of an NNX module, a Linen module or a plain function: named arrays, and a function of them."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen, nnx

from stable_priors._runtime.keys import stream
from stable_priors.data.trees import Tree
from stable_priors.models.foreign import require_jax
from stable_priors.models.inputs import Example, accepts, arguments_for, describe

Arrays = dict[str, Any]

# The arguments by which a module's author asks for dropout off and stored batch statistics.
_EVALUATION = {
    "train": False,
    "training": False,
    "is_training": False,
    "deterministic": True,
    "use_running_average": True,
}


@dataclass(frozen=True)
class Architecture:
    call: Callable[[Arrays, Tree], Any]
    shapes: Arrays
    parameters: frozenset[str]  # the names that are trained by default: not statistics or counters
    draw: Callable[[jax.Array], Arrays] | None  # fresh arrays from a key, if the model says how
    rebuild: Callable[[Arrays], Any]  # the tree in which the model itself takes them
    own: Arrays = field(default_factory=dict)  # the arrays that the model came with
    graph: Any = None  # of an NNX module, in evaluation mode


def named(tree: Any) -> Arrays:
    """Flatten a module's state, Linen variables or any pytree to arrays named like `encoder/kernel`."""
    state = nnx.state(tree) if isinstance(tree, nnx.Module) else tree
    leaves = jax.tree.leaves_with_path(state)
    names = [jax.tree_util.keystr(_without_box(path), simple=True, separator="/") for path, _ in leaves]
    arrays = {
        name.removeprefix("params/") or "weights": leaf for name, (_, leaf) in zip(names, leaves, strict=True)
    }
    if len(arrays) != len(leaves):
        raise ValueError(f"two of the model's arrays have the same name, among {names}")
    return arrays


@contextmanager
def standard_promotion() -> Iterator[None]:
    """A model's own code is traced under JAX's usual rules, however strict the caller's are."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def architecture_of(definition: Any, params: Any, example: Example) -> Architecture:
    require_jax(definition)
    if isinstance(definition, nnx.Module):
        return _from_nnx(lambda: nnx.clone(definition), None, named(definition))
    if isinstance(definition, linen.Module):
        return _from_linen(definition, example)
    if isinstance(definition, type) and issubclass(definition, linen.Module):
        raise ValueError(f"model is the Linen class {definition.__name__}; pass an instance of it")
    if not callable(definition):
        raise ValueError(f"model must be a built-in's name, a Flax module or a function, got {definition!r}")
    if params is not None and not accepts(definition, 1):
        return _from_function(definition, params)
    if not accepts(definition, 1) and not accepts(definition, rngs=1):
        raise ValueError(
            "model must be a function of nnx.Rngs alone, or apply(params, x) together with params="
        )
    return from_factory(definition if accepts(definition, 1) else lambda rngs: definition(rngs=rngs))


def from_factory(factory: Callable[[nnx.Rngs], Any]) -> Architecture:
    @standard_promotion()
    def build(key: jax.Array) -> nnx.Module:
        module = factory(nnx.Rngs(key))
        if not isinstance(module, nnx.Module):
            require_jax(module)
            raise ValueError(f"a function of nnx.Rngs must return an NNX module, got {type(module).__name__}")
        return module

    return _from_nnx(lambda: build(stream(0, "shapes")), jax.jit(lambda key: named(build(key))), {})


def _from_nnx(make: Callable[[], nnx.Module], draw: Any, own: Arrays) -> Architecture:
    def evaluating() -> nnx.Module:
        module = nnx.clone(make())
        module.eval()
        return module

    module = nnx.eval_shape(evaluating)
    graph, state = nnx.split(module)
    rebuild, flags = _rebuilder(state), _evaluation_flags(module)
    parameters = frozenset(named(nnx.state(module, nnx.Param)))

    @standard_promotion()
    def call(arrays: Arrays, x: Tree) -> Any:
        module = nnx.merge(graph, rebuild(arrays))
        arguments, keywords = arguments_for(module.__call__, x, **flags)
        return module(*arguments, **keywords)

    return Architecture(call, named(state), parameters, draw, rebuild, own, graph)


def _from_linen(module: linen.Module, example: Example) -> Architecture:
    flags = _evaluation_flags(module)

    @standard_promotion()
    def initialise(key: jax.Array) -> Mapping[str, Any]:
        x = jax.tree.map(lambda leaf: jnp.zeros((1, *leaf.shape), leaf.dtype), example)
        arguments, keywords = arguments_for(module.__call__, x, **flags)
        return module.init(key, *arguments, **keywords)

    @standard_promotion()
    def call(arrays: Arrays, x: Tree) -> Any:
        arguments, keywords = arguments_for(module.__call__, x, **flags)
        return module.apply(rebuild(arrays), *arguments, **keywords)

    try:
        variables = jax.eval_shape(initialise, stream(0, "shapes"))
    except Exception as error:  # the user's own code
        raise ValueError(
            f"the model cannot be initialised on examples of {describe(example)}: {error}"
        ) from error
    rebuild, parameters = _rebuilder(variables), frozenset(named({"params": variables.get("params", {})}))
    draw = jax.jit(lambda key: named(initialise(key)))
    return Architecture(call, named(variables), parameters, draw, rebuild)


def _from_function(apply: Callable[..., Any], params: Any) -> Architecture:
    own, rebuild = named(jax.tree.map(jnp.asarray, params)), _rebuilder(params)
    parameters = frozenset(name for name in own if not name.startswith("batch_stats/"))

    @standard_promotion()
    def call(arrays: Arrays, x: Tree) -> Any:
        arguments, keywords = arguments_for(apply, x, rebuild(arrays))
        return apply(*arguments, **keywords)

    return Architecture(call, own, parameters, None, rebuild, own)


def _rebuilder(tree: Any) -> Callable[[Arrays], Any]:
    structure, names = jax.tree.structure(tree), list(named(tree))
    return lambda arrays: jax.tree.unflatten(structure, (arrays[name] for name in names))


def _without_box(path: tuple[Any, ...]) -> tuple[Any, ...]:
    """Drop the `.value` by which Flax's variables hold their array."""
    return path[:-1] if path and getattr(path[-1], "name", None) == "value" else path


def _evaluation_flags(module: Any) -> dict[str, Any]:
    arguments = inspect.signature(module.__call__).parameters
    return {name: value for name, value in _EVALUATION.items() if name in arguments}
