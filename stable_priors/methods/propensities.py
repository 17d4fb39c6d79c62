"""The test of a log's propensities: if they are right, no policy's mean importance ratio is above 1."""

FALSE_ALARM = 1e-6  # the delta of the lower confidence limit on the mean capped ratio


def require_unrefuted(cap: float, *risks: float) -> None:
    """Refuse a log if any of these upper bounds on 1 - the mean capped ratio / cap puts that mean above 1.

    A certificate's own bound is one of them, as scaled returns are at most 1. So none passes the upper limit.
    """
    if (least := cap * (1 - min(risks))) > 1:
        raise ValueError(
            f"the log refutes its propensities: the mean importance ratio is at least {least:.4g}, and true "
            "ones keep it at most 1; give the probability with which the logging policy took each action"
        )
