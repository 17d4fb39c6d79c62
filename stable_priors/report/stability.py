"""A measurement of stability, as terminal tables and as JSON."""

from typing import Any

import numpy as np
from rich import box
from rich.table import Table

from stable_priors.report.terminal import doublings, plain_console
from stable_priors.stability.result import StabilityReport

_ALL_SHOWN = 16  # steps


def print_stability(report: StabilityReport) -> None:
    """Print the distances by step, by strategy and by layer, then the worst pair and what it means."""
    console = plain_console()
    if not report.distances.size:
        console.print(
            "With no step of descent the weights do not depend on the sample: the sensitivity is 0."
        )
        return
    for table in (_by_step(report), _by_strategy(report), _by_layer(report)):
        console.print(table)
    pair = report.worst_pair
    console.print(
        f"Worst pair: row {pair.row} (label {pair.label}), replaced by the {pair.strategy} example "
        f"(label {pair.replacement_label}), moved the weights by {pair.distance:.4g}."
    )
    console.print(_verdict(report))
    console.print(f"Each epsilon is Theorem 6's, for a Gaussian prior with sigma = {report.sigma:g}.")


def stability_record(report: StabilityReport) -> dict[str, Any]:
    """Return the whole report as JSON values. A diverged distance is null."""
    pair = report.worst_pair
    return {
        "m": report.m,
        "sigma": report.sigma,
        "worst": _plain(report.worst),
        "worst_pair": {name: _plain(value) for name, value in pair._asdict().items()},
        "strategies": list(report.strategies),
        "rows": _plain(report.neighbours.row),
        "distances": _plain(report.distances),
        "layers": {name: _plain(distances) for name, distances in report.layers.items()},
        "epsilon": _plain(report.epsilon(report.distances.max(axis=0))),
        "proved": _plain(report.proved),
        "proved_epsilon": None if report.proved is None else _plain(report.epsilon(report.proved)),
    }


def _by_step(report: StabilityReport) -> Table:
    least, median, ninetieth, worst = report.quantiles()
    columns = {
        "least": least,
        "median": median,
        "90%": ninetieth,
        "worst": worst,
        "epsilon": report.epsilon(worst),
    }
    if report.proved is not None:
        columns |= {"proved": report.proved, "its epsilon": report.epsilon(report.proved)}
    table = _table(
        f"||w_S - w_S'|| over {len(report.strategies)} neighbours, m = {report.m:,}", "step", *columns
    )
    for step in range(1, len(worst) + 1) if len(worst) <= _ALL_SHOWN else doublings(len(worst)):
        table.add_row(str(step), *(f"{values[step - 1]:.3g}" for values in columns.values()))
    return table


def _by_strategy(report: StabilityReport) -> Table:
    table = _table("After the last step, by strategy", "strategy", "neighbours", "median", "worst")
    for strategy in dict.fromkeys(report.strategies):
        found = np.sort(report.final[np.array(report.strategies) == strategy])
        table.add_row(strategy, str(len(found)), f"{found[len(found) // 2]:.3g}", f"{found[-1]:.3g}")
    return table


def _by_layer(report: StabilityReport) -> Table:
    table = _table("After the last step, by layer", "weights", "least", "median", "90%", "worst")
    for name in report.layers:
        table.add_row(name, *(f"{value:.3g}" for value in report.quantiles(layer=name)[:, -1]))
    return table


def _verdict(report: StabilityReport) -> str:
    if not np.isfinite(report.worst):
        return "The descent diverged: lower the learning rate."
    if report.proved is None:
        return f"The sensitivity is at least that, and may be far more: {report.obstacle}."
    return f"The sensitivity lies between that and the proved {report.proved[-1]:.4g}."


def _table(title: str, first: str, *numbers: str) -> Table:
    table = Table(
        first, title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, min_width=len(title)
    )
    for heading in numbers:
        table.add_column(heading, justify="right")
    return table


def _plain(value: Any) -> Any:
    array = np.asarray(value)
    return (
        np.where(np.isfinite(array), array, np.asarray(None)) if array.dtype.kind == "f" else array
    ).tolist()
