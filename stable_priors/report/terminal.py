"""What the terminal's reports share."""

from typing import Any

from rich.console import Console


def plain_console(**options: Any) -> Console:
    """Return a console that shows text as it is written, since some of it is a user's."""
    return Console(markup=False, highlight=False, emoji=False, **options)


def doublings(last: int) -> list[int]:
    """The steps that stand for a long run: the powers of two, and the last."""
    return sorted({*(2**power for power in range(last.bit_length())), last})
