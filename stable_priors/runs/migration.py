"""Bring a stored record up to today's format, in memory. Nothing here imports JAX."""

import re
from typing import Any

from stable_priors.certificate.certificate import why_useless

Record = dict[str, Any]

FORMATS = (1, 2)

# The value that gives format 1's behaviour, for each later setting whose default does not.
_FORMAT_1_SETTINGS = {"features": {"channels_first": False}, "model": {"outputs": "logits"}}
# Premises that format 1 never stated.
LATER_PREMISES = ("table-format", "ignored-columns")
_PREMISE_IDS = {
    r"the examples are i\.i\.d\. draws from the distribution that the risk refers to": "iid",
    r"the \d+ classes are part of the problem's statement": "classes",
    r"the prior is one of at most [\d,]+ that were fixed without the sample": "candidates",
    "the prior's fit reads no example of the sample but those it is given": "own-fit",
    "the model's code was written without looking at the sample": "own-code",
    r"the loss was fixed without the sample, and is clipped to \[0, 1\]": "own-loss",
    "the weights that were supplied do not depend on the sample": "independent-weights",
    "the initial weights have not seen the sample": "unseen-initial",
    "each fold's prior was built without it": "unseen-folds",
    "the prior has not seen the examples counted": "unseen",
    "one example moves the prior's centre by at most its sensitivity": "proved-sensitivity",
    "no example moves the prior's centre further than the neighbours tried did": "measured-sensitivity",
    "one example moves the prior's centre by at most the sensitivity claimed": "claimed-sensitivity",
    "the prior's centre is a mean of clipped displacements from disjoint shards": "shards",
}


def upgraded(record: Record) -> Record:
    """Fill in what the record's format lacked. It keeps its number, which says how its tables are read."""
    record = record | {"data": {"form": None} | record["data"]}  # once, every model took floats
    record = {"predictor": "fixed" if record["draws"] is None else "random"} | record
    if record["format"] != 1:
        return record
    theorems = {
        n: _upgraded(certificate) if "rule" in certificate else certificate
        for n, certificate in record["theorems"].items()
    }
    config, data = upgraded_settings(record["config"], 1), {"columns": None} | record["data"]
    return _upgraded(record) | {"theorems": theorems, "config": config, "data": data}


def upgraded_settings(tables: Record, format_: int) -> Record:
    lacking = _FORMAT_1_SETTINGS if format_ == 1 else {}
    return tables | {table: values | tables.get(table, {}) for table, values in lacking.items()}


def _upgraded(certificate: Record) -> Record:
    premises = [{"id": _premise_id(premise["text"])} | premise for premise in certificate["assumptions"]]
    return (
        {"baseline": None, "useless": why_useless(certificate["bound"])}
        | certificate
        | {"assumptions": premises}
    )


def _premise_id(text: str) -> str:
    return next((name for wording, name in _PREMISE_IDS.items() if re.fullmatch(wording, text)), "unknown")
