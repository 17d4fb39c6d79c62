"""Other runs on the same data, beside a run's folder, and what it costs to report the best of them."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stable_priors.certificate import Certificate
from stable_priors.priors.kinds import RECIPES
from stable_priors.priors.recipe import Recipe
from stable_priors.runs.certificates import Record, certificate_of, problem_of
from stable_priors.runs.folder import RECORD
from stable_priors.runs.migration import upgraded


@dataclass(frozen=True)
class Siblings:
    count: int  # of runs on these data, this one included
    best: Path  # of those that bound the same risk, at the same delta and grade
    certificate: Certificate  # the best one's

    @property
    def joint_bound(self) -> float:
        return self.certificate.among(self.count).bound


def siblings(folder: Path) -> Siblings | None:
    """Look through the runs beside `folder`. Return None if no choice among them is left unpaid."""
    folder, records, paid = folder.resolve(), {}, {}
    with suppress(OSError):
        for path in sorted(other / RECORD for other in folder.parent.iterdir()):
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):  # not a run's record
                if path.is_file() and not path.parent.is_symlink():
                    record = upgraded(json.loads(path.read_text(encoding="utf-8")))
                    risk = problem_of(record["config"] | {"data": _labelling(record)}), record["grade"]
                    paid[path.parent] = _tries_paid(record["config"])
                    records[path.parent] = record["data"]["sha256"], risk, certificate_of(record)
    if folder not in records:
        return None
    sha256, risk, _ = records[folder]
    same = {path: found for path, found in records.items() if found[0] == sha256}
    rivals = {path: certificate for path, (_, other, certificate) in same.items() if other == risk}
    best = min(rivals, key=lambda path: rivals[path].among(len(same)).bound)
    return Siblings(len(same), best, rivals[best]) if len(same) > min(paid[path] for path in same) else None


def _tries_paid(config: Record) -> int:
    """`searched`, less what may be the allowance for the defaults, which pays for none of a user's tries."""
    searched, recipe = max(config.get("searched", 1), 1), RECIPES.get(config["prior"]["kind"], Recipe)
    return int(searched // recipe.searched_on_named_data or searched)


def _labelling(record: dict[str, dict[str, dict[str, object]]]) -> dict[str, object]:
    """The data's settings that change which risk is bounded, whichever file the rows came from."""
    return {name: record["config"]["data"].get(name) for name in ("threshold", "shuffle_labels", "repeats")}
