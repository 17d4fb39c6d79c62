"""A user's text, kept as text wherever it is shown."""

_FORMULA_STARTS = ("=", "+", "-", "@")
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "#$%&_{}"}
    | {letter: f"{{{letter}}}" for letter in "[*`"}  # options after a line break, and ligatures
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would take for a formula."""
    text = printable(text)
    return f"'{text}" if is_formula(text) else text


def is_formula(text: str) -> bool:
    return text.lstrip().startswith(_FORMULA_STARTS)


def shortened(text: str, letters: int) -> str:
    """Make text printable, and cut its middle out if it is too long: a path keeps its file's name."""
    text, half = printable(text), (letters - 3) // 2
    return text if len(text) <= letters else f"{text[:half]}...{text[-half:]}"


def latex_text(text: str) -> str:
    """Escape text so that LaTeX prints it. Letters outside ASCII, which may stop it, are spelt out."""
    return (
        printable(text).encode("ascii", "backslashreplace").decode().translate(_LATEX).replace("--", "-{}-{}")
    )
