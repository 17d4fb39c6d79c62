"""`stable-priors bound`: any bound from numbers."""

import inspect
import json
import math
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal, TypeVar

import tyro

from stable_priors._util.meanings import MEANINGS

T = TypeVar("T", bound=type)
Name = Literal[
    "kl-inverse", "monte-carlo", "maurer", "cross-fit", "jackknife", "renyi-stable",
    "gaussian-stable", "gaussian-one-step", "gaussian-shards",
    "mcallester", "catoni", "germain", "thiemann", "finite-class", "donsker-varadhan",
    "hold-out", "majority-vote",
    "theorem1", "theorem2", "theorem3", "theorem4", "theorem5", "theorem6", "corollary1",
    "lemma1", "lemma2", "lemma3", "lemma4", "lemma5", "lemma6", "lemma7", "massart", "absolute-limit",
    "gaussian-epsilon", "gaussian-l1", "gibbs-epsilon", "gibbs-log-eta", "spectral-margin",
]  # fmt: skip


def _explained(command: T) -> T:
    """Give each flag the meaning of the argument that it stands for."""
    types = command.__annotations__
    for name in types.keys() & MEANINGS:
        types[name] = Annotated[types[name], tyro.conf.arg(help=MEANINGS[name])]
    return command


@dataclass(frozen=True)
@_explained
class Command:
    """Evaluate a bound from numbers. Given only its name, it lists the flags that it needs."""

    name: tyro.conf.Positional[Name]
    """The function of stable_priors.bounds to evaluate."""
    risk: float | None = None
    kl: float | None = None
    m: float | None = None
    delta: float | None = None
    kls: tuple[float, ...] | None = None
    fold_sizes: tuple[int, ...] | None = None
    folds: int | None = None
    leak: float | None = None
    sensitivity: float | None = None
    distance: float | None = None
    sigma: float | None = None
    moment: float | None = None
    shards: int | None = None
    clip: float | None = None
    epsilon: float | None = None
    divergence: Literal["max", "l1"] | None = None
    log_eta: float | None = None
    log_prior_delta: float | None = None
    log_hypotheses: float | None = None
    g: float | None = None
    risks: tuple[float, ...] | None = None
    prior: tuple[float, ...] | None = None
    ratio: float | None = None
    lam: float | None = None
    comparator: Literal["kl", "squared", "linear", "catoni"] | None = None
    rate: float | None = None
    margin: float | None = None
    spectral_norms: tuple[float, ...] | None = None
    frobenius_norms: tuple[float, ...] | None = None
    width: int | None = None
    radius: float | None = None
    errors: int | None = None
    gibbs_risk: float | None = None
    alpha: float | None = None
    log_cover: float | None = None
    n: float | None = None
    mu: float | None = None
    beta: float | None = None
    d_inf: float | None = None
    rademacher: float | None = None
    transductive: float | None = None
    absolute: float | None = None
    diamond: float | None = None
    mean: float | None = None
    draws: float | None = None
    q: float | None = None
    c: float | None = None
    sharpened: tyro.conf.FlagCreatePairsOff[bool] = False
    measured: tyro.conf.FlagCreatePairsOff[bool] = False
    """Say that one of the numbers was measured, not proved: the result is then an estimate."""
    json: tyro.conf.FlagCreatePairsOff[bool] = False
    """Print one JSON object, with null for an infinite number."""

    def run(self) -> int:
        from stable_priors import bounds

        function = getattr(bounds, self.name.replace("-", "_"))
        numbers = self._numbers(inspect.signature(function))
        value = function(**numbers)
        values = (
            dict(zip(("mu", "divisor"), value, strict=True)) if self.name == "lemma3" else {"bound": value}
        )
        grade = "estimate" if self.measured else "certified"
        terms, printed = _terms(self.name, numbers)
        if self.json:
            record = {"name": self.name, **values, "grade": grade, "inputs": numbers}
            record |= {"terms": terms} if terms else {}
            record |= {"printed": {"grade": "order", "terms": printed}} if printed else {}
            print(json.dumps(_finite(record), indent=2))
            return 0
        shown = ", ".join(f"{name} = {float(number)!r}" for name, number in values.items())
        print(f"{self.name}: {shown} ({grade}{'' if self.measured else ', if the numbers given are proved'})")
        for title, parts in (("gap", terms), ("gap as printed, with unit constants (order)", printed)):
            if parts:
                print(f"{title}:", *(f"  {name:<16}{part:.6g}" for name, part in parts.items()), sep="\n")
        return 0

    def _numbers(self, signature: inspect.Signature) -> dict[str, Any]:
        """Return the flags that were given, or refuse if they are not the function's arguments."""
        flags = asdict(self) | {"name": None, "json": None, "measured": None}
        given = {name: value for name, value in flags.items() if value is not None and value is not False}
        required = [name for name, p in signature.parameters.items() if p.default is p.empty]
        missing = [name for name in required if name not in given]
        unused = [name for name in given if name not in signature.parameters]
        for fault, names in (("needs", missing), ("does not use", unused)):
            if names:
                raise ValueError(
                    f"{self.name} {fault} {', '.join('--' + n.replace('_', '-') for n in names)}"
                )
        return given


def _terms(name: str, numbers: dict[str, Any]) -> tuple[dict[str, float], dict[str, float]]:
    """Return a theorem's gap term by term, with explicit constants and as the paper prints it."""
    import numpy as np

    from stable_priors.bounds import theorems

    if not name.startswith(("theorem", "corollary")):
        return {}, {}
    make = getattr(theorems, name.replace("theorem", "Theorem"))
    rule = make(**{key: value for key, value in numbers.items() if key not in ("risk", "kl", "delta")})
    arguments = numbers.get("kl", 0.0), math.log(numbers["delta"])
    with np.errstate(all="ignore"):
        return rule.gap_terms(*arguments), rule.printed_terms(*arguments)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
