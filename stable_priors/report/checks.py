"""The findings of `check`, as terminal tables."""

from itertools import groupby

from rich import box
from rich.table import Table

from stable_priors.checks.results import CoinRow, Comparison, Coverage, Finding, Report
from stable_priors.report.terminal import plain_console


def print_report(report: Report) -> None:
    console = plain_console()
    if not console.is_terminal:
        console.width = 150  # one finding a line in a log
    failures = report.failures
    for part, findings in report.findings.items():
        for _, alike in groupby(findings, type):
            rows = [(_cells(finding), finding) for finding in alike]
            title = f"{part} ({report.seconds[part]:.1f} s)"
            table = Table(*rows[0][0], "verdict", title=title, title_justify="left", box=box.SIMPLE_HEAD)
            for cells, finding in rows:
                table.add_row(*cells.values(), finding.verdict, style="red" if finding in failures else None)
            console.print(table)
    total = sum(map(len, report.findings.values()))
    outcome = "Passed" if report.passed else "FAILED"
    console.print(
        f"{outcome}: {len(failures)} failures in {total} findings, {sum(report.seconds.values()):.0f} s."
    )


def _cells(finding: Finding) -> dict[str, str]:
    if isinstance(finding, Coverage):
        return {
            "statement": finding.statement,
            "problem": finding.problem,
            "grade": finding.role,
            "violations": f"{finding.violations}/{finding.repeats}",
            "95% interval": "{:.3f}-{:.3f}".format(*finding.interval),
            "allowed": f"{finding.delta:.3g}",
            "bound": f"{finding.bound:.3f}",
            "truth": f"{finding.true_risk:.3f}",
            "constant": f"{finding.constant:.3g}",
        }
    if isinstance(finding, Comparison):
        numbers = {"stated": f"{finding.stated:.6g}", "actual": f"{finding.actual:.6g}"}
        return {"statement": finding.statement, "problem": finding.problem} | numbers
    if isinstance(finding, CoinRow):
        return {
            "m": f"{finding.m:,}",
            "epsilon": f"{finding.epsilon}",
            "q": f"{finding.q}",
            "KL": f"{finding.kl:.5f}",
            "Maurer, misused": f"{finding.ordinary:.4f}",
            "additive, misused": f"{finding.additive:.4f}",
            "max-divergence": f"{finding.stable:.4f}",
        }
    return {
        "statement": finding.statement,
        "epsilon": f"m^-{finding.power:g}",
        "slope": f"{finding.slope:.3f}",
        "1/sqrt(m) is up to": f"{finding.limit:.3f}",
        "claimed": {True: "yes", False: "no", None: ""}[finding.claimed],
    }
