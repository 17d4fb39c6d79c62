"""Check a run folder against its data."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import optax

from stable_priors._runtime.meshes import off_mesh
from stable_priors._runtime.weights import unstack
from stable_priors._util.extensions import is_ours
from stable_priors._util.optional import known
from stable_priors._util.room import NotEnoughMemory
from stable_priors.bounds.rules import Unseen, fold_by_fold
from stable_priors.certificate import Certificate
from stable_priors.data.datasets import Dataset
from stable_priors.data.scattering import BY_FOURIER
from stable_priors.distributions.gaussian import Gaussian
from stable_priors.evaluation.assessment import HEADLINE
from stable_priors.pipeline.footprint import require_room_for_data
from stable_priors.pipeline.problem import pose
from stable_priors.pipeline.result import Result
from stable_priors.pipeline.run import assess_run
from stable_priors.pipeline.setup import set_up
from stable_priors.pipeline.user_code import UserCode
from stable_priors.priors.kinds.own_fits import OWN_FITS
from stable_priors.priors.prior import Prior, resealed
from stable_priors.runs.folder import (
    CONFIG,
    DamagedRun,
    check_same_model,
    file_hashes,
    read_record,
    read_result,
    with_family,
)
from stable_priors.runs.migration import LATER_PREMISES, upgraded_settings
from stable_priors.runs.rebuilding import (
    feature_difference,
    is_measured,
    prior_finding,
    rebuild,
    require_consistent,
)
from stable_priors.runs.record import Record, record_of
from stable_priors.runs.replay import risk_finding
from stable_priors.runs.rereading import stored_dataset, stored_examples
from stable_priors.runs.retracing import releases_finding
from stable_priors.runs.verdict import RULE_TOLERANCE, Finding, Verdict, compare
from stable_priors.runs.vouching import vouch
from stable_priors.settings.config import configure, read_tables
from stable_priors.settings.tables import CUSTOM


@off_mesh
def verify(
    folder: str | Path,
    x: Any = None,
    y: Any = None,
    *,
    data: str | Path | None = None,
    label: str | None = None,
    groups: Any = None,
    model: Any = None,
    params: Any = None,
    initial: Any = None,
    loss: Any = None,
    prior: Any = None,
    optimiser: optax.GradientTransformation | None = None,
    rule: Any = None,
    posterior: Any = None,
) -> Verdict:
    """Check a run folder against its data.

    A folder holds no code, so pass whichever of the last eight arguments `certify` was given as objects.
    Without a user's own `fit` or `optimiser`, everything but the prior is checked.

    Args:
        folder: The run's folder.
        x: The inputs that it was certified on. By default, the data that it names are loaded.
        y: Their labels.
        data: Where the file is now, if not where the run names it.
        label: Its column of labels, likewise.
        groups: As for `certify`.
        model: As for `certify`.
        params: As for `certify`.
        initial: As for `certify`.
        loss: As for `certify`.
        prior: As for `certify`.
        optimiser: As for `certify`.
        rule: As for `certify`.
        posterior: As for `certify`.

    Returns:
        A verdict, whose `status` is 0 if the certificate stands, and whose `findings` have each claim.
        Its `vouched` is the certificate that this machine vouches for, even if it rebuilds another prior.
    """
    parts = {"prior": prior, "optimiser": optimiser, "rule": rule, "posterior": posterior}
    code = UserCode.of(model, params=params, initial=initial, loss=loss, **parts)
    if (x is None) != (y is None) or (x is not None and (data or label)):
        raise ValueError("give verify both x and y, or else data and label, or none of them")
    return _verdict(Path(folder), None if x is None else Dataset(x, y, None, groups), data, label, code)


def _verdict(
    folder: Path, given: Dataset | None, data: str | Path | None, label: str | None, code: UserCode
) -> Verdict:
    try:
        record, result = read_record(folder), read_result(folder)
    except DamagedRun as error:
        return Verdict((Finding("files", False, str(error)),))
    config, lacking = result.config, [name for name in code.missing(result.config) if name != "objective"]
    if {"model", "loss"} & set(lacking) or (config.model.weights and not UserCode(code.model)):
        raise ValueError("this run used a user's own model, weights or loss: pass them again, or --model")
    for name in lacking:
        if name in ("rule", "posterior") or (name == "prior" and config.prior.kind not in OWN_FITS):
            raise ValueError(f"this run used a user's own {name}: pass it again as {name}=, or --{name}")
    findings = [_files(folder, record, result)]
    examples = stored_examples(result, given or stored_dataset(result, data, label))
    same_data = examples is not None and examples.sha256 == result.data.sha256
    detail = "the examples' hash " + ("matches" if same_data else "differs")
    findings.append(Finding("data", same_data, detail))
    if examples is None or not same_data:
        return Verdict(tuple(findings))
    try:
        code, result = _as_configured(code, result), with_family(result, code)
        require_room_for_data(config, examples)
        setup = set_up(pose(config, examples, code=code, features=result.features))
        problem = setup.problem
        check_same_model(problem.adapter, result)
        chosen = rebuild(setup, result)
        rebuilt = chosen.prior
        require_consistent(problem, rebuilt, result)
        prior = _as_stored(rebuilt, result.prior)
        derived = assess_run(setup, prior, result.posterior, result._predictor, result.theorems)
    except NotEnoughMemory:  # which says nothing about the run
        raise
    except (ValueError, TypeError) as error:
        return Verdict((*findings, Finding("rule", False, f"the settings do not lead to this run: {error}")))
    if isinstance(result.certificate.rule, Unseen):  # a cross-fit run may name the looser of its two rules
        derived[HEADLINE] = replace(derived[HEADLINE], rule=fold_by_fold(derived[HEADLINE].rule))
    stored = {HEADLINE: result.certificate, **result.theorems}
    findings.append(_rule(stored, derived, result.format))
    findings.append(compare("kl", "recomputed from the stored weights", _terms(stored), _terms(derived)))
    # From the stored initial weights, as `predict` is. A narrow posterior feels any difference.
    as_loaded = replace(problem.task, initial=result.initial)
    risk, redrawn = risk_finding(as_loaded, problem.sample, prior, result, derived)
    findings.append(risk)
    if "own" in record["rule"]:  # the folder's own bound cannot be recomputed without this code
        result = replace(result, certificate=replace(result.certificate, rule=derived[HEADLINE].rule))
    if lacking:
        detail = f"rebuilding it needs the user's own {lacking[0]}"
        return Verdict((*findings, Finding("prior", False, detail), _bound(record, result, False)))
    if result.releases is not None:
        findings.append(releases_finding(problem.task, result, chosen))
    with BY_FOURIER(result.format == 1):  # other rounding may turn or flip a principal axis
        features = feature_difference(problem, result.features, examples.x)
    claimed = replace(result, certificate=known(redrawn)) if risk.is_near else result
    matched = prior_finding(problem, claimed, rebuilt, features)
    bound = _bound(record, result, all(one.stands for one in (*findings, matched)))
    verdict = Verdict((*findings, matched, bound))
    if verdict.status == 1:
        return verdict
    if matched.stands:
        return replace(verdict, vouched=claimed.certificate)
    try:
        return replace(verdict, vouched=vouch(setup, result, rebuilt, known(redrawn), features))
    except ValueError as reason:
        detail = f"{matched.detail}; the rebuilt prior gives no bound either: {reason}"
        return Verdict((*findings, replace(matched, detail=detail), bound))


def _bound(record: Record, result: Result, is_confirmed: bool) -> Finding:
    summary = json.loads(json.dumps(record_of(result)))
    del summary["config"]  # it was read from the record, and any setting that is newer than the run added
    grade = result.certificate.grade if is_confirmed else "from parts that are not confirmed"
    detail = f"recomputed as {result.certificate.bound:.6g}, {grade}"
    detail += f"; useless: {useless}" if (useless := result.certificate.useless) else ""
    return compare("bound", detail, {key: record.get(key) for key in summary}, summary)


def _as_configured(code: UserCode, result: Result) -> UserCode:
    """Keep only the parts that the run used. One that is absent gets a stand-in which earns the same rule."""
    config, model, prior = result.config, known(code.model), code.prior
    if config.prior.fit and not prior:
        fit: Any = OWN_FITS[known(config.prior.kind)]
        prior = fit(lambda x, y, key: _like_the_fit(result), config.prior.sensitivity)
    if config.prior.fit and known(prior).name != config.prior.kind:
        raise ValueError(f"its prior is {config.prior.kind}, not {known(prior).name}")
    return replace(
        code,
        model=replace(model, loss=model.loss if config.model.loss == CUSTOM else None),
        prior=prior,
        optimiser=(code.optimiser or optax.set_to_zero()) if config.prior.optimiser == CUSTOM else None,
    )


def _like_the_fit(result: Result) -> Any:
    widths = result.prior.widths
    return result.initial if widths is None else Gaussian(result.initial, unstack(widths)[0])


def _files(folder: Path, record: Record, result: Result) -> Finding:
    hashes = compare("files", "every hash matches", record.get("files"), file_hashes(folder))
    if (
        hashes.stands
        and configure(upgraded_settings(dict(read_tables(folder / CONFIG)), result.format)) != result.config
    ):
        return Finding("files", False, f"{CONFIG} and the record hold different settings")
    return hashes


def _as_stored(rebuilt: Prior, stored: Prior) -> Prior:
    """Put the stored numbers under the grounds that the settings earn. Their agreement is checked apart."""
    prior, grounds = replace(rebuilt, centres=stored.centres, widths=stored.widths), rebuilt.grounds
    if is_measured(rebuilt) and is_ours(grounds):
        prior = replace(prior, grounds=replace(grounds, sensitivity=stored.sensitivity))  # type: ignore[type-var]
    if grounds.leak is not None and is_ours(grounds) and stored.grounds.leak is not None:
        prior = replace(prior, grounds=replace(grounds, leak=stored.grounds.leak))  # type: ignore[type-var]
    return resealed(rebuilt, prior)


def _terms(certificates: dict[str, Certificate]) -> Record:
    return {name: asdict(certificate.terms) for name, certificate in certificates.items()}


def _rule(stored: dict[str, Certificate], derived: dict[str, Certificate], format_: int) -> Finding:
    def grounds(certificate: Certificate) -> Record:
        known = [one for one in certificate.premises if format_ > 1 or one.id not in LATER_PREMISES]
        return {
            "rule": json.loads(json.dumps(certificate.rule.described())),
            "ledger": asdict(certificate.ledger),
            "premises": {one.id: one.status for one in known},
            "grade": certificate.grade,
            "classes": [one.m for one in certificate.classes],
            "baseline": certificate.baseline if format_ > 1 else None,
        }

    one, other = (
        {name: grounds(certificate) for name, certificate in part.items()} for part in (stored, derived)
    )
    return compare(
        "rule", "rule, ledger and grade derived again from the settings", one, other, RULE_TOLERANCE
    )
