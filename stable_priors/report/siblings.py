"""What it costs to report the best of several runs on the same data, in words."""

from stable_priors._util.numbers import rounded_up
from stable_priors.runs.siblings import Siblings


def cost_of_choosing(runs: Siblings) -> str:
    """On the images that the defaults were tuned on, `searched` is far above 1 already, and must stay so."""
    certificate = runs.certificate
    paid = f" times the {certificate.ledger.runs} that this run pays for" * (certificate.ledger.runs > 1)
    return (
        f"{str(runs.best.parent)!r} holds {runs.count} runs on these data, and picking the best is a choice "
        f"that saw them. The bound of {runs.best.name!r} is {rounded_up(certificate.bound)} on its own, and "
        f"{rounded_up(runs.joint_bound)} as the best of them. To pay for your tries, set `searched` to their "
        f"number{paid}."
    )
