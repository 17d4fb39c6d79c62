"""Read a CSV file into a table of numbers and words with its labels, against `pandas.read_csv`."""

from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.benchmarks.timing import Timing, clock, in_new_process, middle, timed_apart

SHAPES = {"floats": (200_000, 49), "mixed": (200_000, 49), "commas": (200_000, 49), "wide": (3000, 784)}
WORDS = ("red", "blue", "dark green", "Paris, Texas", 'say "hi"', "Köln", "NA")


@cache  # the rows of time and of memory share one measurement
def compared(kind: str, divisor: int) -> list[Timing]:
    """Time ours and then the baseline. Each process imports only what it reads with."""
    with TemporaryDirectory() as folder:
        path = str(Path(folder) / "table.csv")
        in_new_process("reading.write", path, kind, divisor)
        sides = ("reading.ours", path), ("reading.baseline", path, kind)
        return [middle(partial(timed_apart, *side)) for side in sides]


def write(path: str, kind: str, divisor: int) -> None:
    """Write floats with all their digits, short ones with decimal commas, a mixture of short ones with gaps,
    counts and quoted words, or the pixels of images that are mostly blank.
    """
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    random, rows, inputs = np.random.default_rng(0), SHAPES[kind][0] // divisor, SHAPES[kind][1]
    columns, options = list(random.normal(size=(inputs, rows))), csv.WriteOptions()
    if kind == "mixed":
        columns = [pa.array(column.round(4), mask=random.random(rows) < 0.05) for column in columns[:30]]
        columns += [*random.integers(1000, size=(9, rows)), *random.choice(WORDS, (10, rows))]
    elif kind == "commas":
        columns = [pc.replace_substring(pc.cast(one.round(4), pa.string()), ".", ",") for one in columns]
        options = csv.WriteOptions(delimiter=";", quoting_style="none")
    elif kind == "wide":
        columns = [random.integers(256, size=rows) * (column > 0.85) for column in columns]
    names = [*(f"x{at}" for at in range(inputs)), "y"]
    csv.write_csv(pa.table([*columns, random.integers(3, size=rows)], names), path, options)


def ours(path: str) -> Timing:
    from stable_priors.data.datasets import load_dataset
    from stable_priors.data.examples import Examples
    from stable_priors.settings.tables import DataSettings, FeatureSettings

    data, start = DataSettings(label="y"), clock()
    dataset = load_dataset(path, data)
    Examples.read(dataset.x, dataset.y, None, None, data, FeatureSettings())
    return Timing(clock() - start)


def baseline(path: str, kind: str) -> Timing:
    import pandas as pd

    start = clock()
    pd.read_csv(path, **{"sep": ";", "decimal": ","} if kind == "commas" else {})
    return Timing(clock() - start)
