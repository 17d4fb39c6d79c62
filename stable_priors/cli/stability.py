"""`stable-priors stability`."""

import json
from dataclasses import dataclass
from pathlib import Path

from stable_priors.cli.options import Options, require_writable, start_jax
from stable_priors.settings.tables import Optimiser, Strategy


@dataclass(frozen=True)
class Command(Options):
    """Measure how far the trained weights move when one example is replaced, after each step."""

    batch_size: int | None = None
    """Examples in each step; all of them by default."""
    weight_decay: float | None = None
    """Acts on every weight."""
    optimiser: Optimiser | None = None
    """Plain gradient descent by default."""
    strategies: tuple[Strategy, ...] | None = None
    """How to choose neighbours; all four ways by default."""
    domain: tuple[float, float] | None = None
    """The least and greatest value of an optimised input; read off the data by default."""
    fit: str | None = None
    """Measure your own fit(x, y, key), given as package.module:name, in place of our descent."""
    out: Path | None = None
    """Write every distance to this JSON file."""

    def run(self) -> int:
        config = self.settings()
        require_writable("--out", self.out)

        from stable_priors.api.measuring import measure_stability
        from stable_priors.data.datasets import load_dataset
        from stable_priors.hosts import is_first_host
        from stable_priors.report.progress import progress_bars
        from stable_priors.report.stability import print_stability, stability_record

        start_jax(self.distributed)
        dataset = load_dataset(str(config.data.source), config.data)
        with progress_bars():
            report = measure_stability(
                config.model.name,
                dataset.x,
                dataset.y,
                batch_size=self.batch_size,
                weight_decay=self.weight_decay,
                optimiser=self.optimiser,
                strategies=self.strategies,
                domain=self.domain,
                fit=self.fit,
                groups=dataset.groups,
                features=self.features,
                config=config,
            )
        if is_first_host():
            print_stability(report)
            if self.out:
                self.out.write_text(json.dumps(stability_record(report), allow_nan=False), encoding="utf-8")
        return 0
