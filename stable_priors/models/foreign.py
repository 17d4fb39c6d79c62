"""Refuse a model of another library, which is recognised by its classes' names and never imported."""

from typing import Any

_LIBRARIES = {"torch": "PyTorch", "sklearn": "scikit-learn"}


def require_jax(model: Any) -> None:
    """Refuse such a model, its class or one of its methods, and say how to go on."""
    owner = getattr(model, "__self__", model)
    for base in (owner if isinstance(owner, type) else type(owner)).__mro__:
        if library := _LIBRARIES.get(str(base.__module__).partition(".")[0]):
            raise ValueError(
                f"this is a {library} model, and a posterior can only be trained on weights in JAX. Either "
                "port it to Flax and pass its arrays as params=; or, if it has not seen this sample, take "
                'features from it and certify "linear" on those; or bound it as it is, on rows that it has '
                "not seen, with sp.certify_hold_out or a run's transfer"
            )
