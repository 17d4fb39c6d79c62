"""`compare`: one problem under each kind of prior, and under the hold-out bound."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import optax
import pandas as pd

from stable_priors._runtime.meshes import off_mesh
from stable_priors._util.progress import track
from stable_priors._util.refusals import NotApplicable
from stable_priors.api.arguments import settings_and_code
from stable_priors.certificate.premises import assumptions
from stable_priors.hosts import ask_first_host, is_first_host
from stable_priors.models.importing import is_import
from stable_priors.pipeline.problem import Problem
from stable_priors.pipeline.request import Request
from stable_priors.pipeline.run import certify_problem
from stable_priors.pipeline.screening import screened
from stable_priors.pipeline.setup import set_up
from stable_priors.pipeline.units import as_error
from stable_priors.pipeline.unread import require_read, unread_by_run, without
from stable_priors.pipeline.user_code import gather, instance
from stable_priors.priors.kinds import RECIPES
from stable_priors.priors.recipe import Recipe
from stable_priors.runs.destination import writable_folder
from stable_priors.settings.config import ConfigSource
from stable_priors.settings.tables import NamedLoss, Predictor, Provenance

HOLD_OUT = "hold-out"
KINDS = tuple(RECIPES)

Priors = Sequence[Any] | Mapping[str, Any]

_COLUMNS = {
    "prior": "str",
    "bound": float,
    "grade": "str",
    "useless": "str",
    "test_risk": float,
    "kl": float,
    "seconds": float,
    "empirical_risk": float,
    "m": "Int64",
    "delta": float,
    "note": "str",
}


@off_mesh
def compare(
    model: Any,
    x: Any,
    y: Any,
    *,
    priors: Priors | None = None,
    predictor: Predictor | None = None,
    delta: float | None = None,
    seed: int | None = None,
    params: Any = None,
    weights: Provenance | None = None,
    initial: Any = None,
    trainable: str | Sequence[str] | None = None,
    loss: Callable[[jax.Array, jax.Array], Any] | NamedLoss | None = None,
    loss_cap: float | None = None,
    features: str | None = None,
    tune_for: str | None = None,
    optimiser: str | optax.GradientTransformation | None = None,
    rule: Any = None,
    objective: Any = None,
    posterior: Any = None,
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
    config: ConfigSource = None,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """Return a row for each prior, as `certify` would bound it, and a last one for the hold-out bound.

    Each row holds at delta on its own, not jointly with the others. A kind that does not apply has no
    bound, and its reason as its `note`. Its arguments mean what they do in `certify`, but for these two.

    Args:
        priors: What `certify` takes as `prior`, in a list or by label. By default, every kind.
        out: A folder in which to write compare.csv, compare.pdf and compare.png.
    """
    settings, parts = settings_and_code(locals())
    own = settings.prior.fit or next(filter(is_import, [settings.prior.kind]), None)
    labelled = [
        *_labelled([*KINDS, *filter(None, [own])] if priors is None else priors),
        (HOLD_OUT, HOLD_OUT),
    ]
    settings = replace(settings, prior=replace(settings.prior, kind=None, fit=None))
    request = Request.of(*gather(settings, **parts), x, y, test, groups)
    settings, code, examples = request.config, request.code, request.examples
    gathered = [gather(settings, code.model, **code.parts | {"prior": prior}) for _, prior in labelled]
    unread = [unread_by_run(*one, examples) for one in gathered]
    require_read([(one, reasons) for (one, _), reasons in zip(gathered, unread, strict=True)])

    shared = screened(settings, code, examples)
    chosen: dict[str, Any] = {"features": shared.config.features, "model": shared.config.model}
    problems = [
        replace(shared, config=replace(without(one, reasons), **chosen), code=its_code)
        for (one, its_code), reasons in zip(gathered, unread, strict=True)
    ]
    for problem in problems:  # refuse settings that clash before anything is trained
        with suppress(NotApplicable):
            set_up(problem)
    if out is not None:
        ask_first_host(partial(writable_folder, out))
        out = Path(out).resolve()

    jobs = zip(labelled, problems, strict=True)
    rows = [_row(label, problem, examples.sha256) for (label, _), problem in track(list(jobs), "Comparing")]
    table = pd.DataFrame(rows, columns=list(_COLUMNS))
    table = table.astype(_COLUMNS).where(table.notna())  # before pandas 3, a missing text became "nan"
    if settings.model.power:
        table.insert(2, "bound_in_units", table.bound.map(lambda bound: as_error(bound, settings.model)))
    if out is not None and is_first_host():
        from stable_priors.report.comparison_files import write_comparison  # matplotlib is slow to import

        title = ", ".join(filter(None, [settings.data.source, settings.model.name]))
        write_comparison(table, Path(out), title)
    return table


def _labelled(priors: Priors) -> list[tuple[str, Any]]:
    """Pair each prior with its label. The hold-out row comes last, whether or not it was asked for."""
    if isinstance(priors, str) or not isinstance(priors, Sequence | Mapping):
        raise ValueError(f"priors must be a list of priors, or a dict from label to prior, got {priors!r}")
    pairs = priors.items() if isinstance(priors, Mapping) else [(None, prior) for prior in priors]
    labelled = []
    for label, given in pairs:
        if not isinstance(prior := instance(given), str | Recipe):
            raise ValueError(
                f"priors must hold kinds' names, or CrossFit, Split, Stable or a Recipe, got {prior!r}"
            )
        labelled.append((str(getattr(prior, "label", prior) if label is None else label), prior))
    return [(label, prior) for label, prior in labelled if prior != HOLD_OUT]


def _row(label: str, problem: Problem, sha256: str) -> dict[str, Any]:
    start, row = time.perf_counter(), {"prior": label, "delta": problem.config.delta}
    try:
        result = certify_problem(problem, sha256)
    except NotApplicable as reason:
        return row | {"grade": "none", "note": str(reason)}
    certificate = result.certificate
    assumed = assumptions(certificate.premises)
    return row | {
        "bound": certificate.bound,
        "grade": certificate.grade,
        "useless": certificate.useless,
        "test_risk": result.test_risk,
        "kl": None if result.config.prior.kind == HOLD_OUT else certificate.terms.kl,
        "seconds": time.perf_counter() - start,
        "empirical_risk": certificate.risk.mean,
        "m": certificate.rule.m,
        "note": f"holds at delta on its own, not jointly with the other rows, assuming that {assumed}",
    }
