"""A prior that is a prefix-free code, for a predictor that is pruned and quantised."""

from dataclasses import dataclass, field, replace
from typing import Self

from stable_priors._util.optional import filled
from stable_priors.models.tasks import Task
from stable_priors.priors.kinds.built_in import OF_POSTERIOR, OF_WIDTH
from stable_priors.priors.kinds.data_free import DataFree
from stable_priors.settings.tables import CompressionSettings

_ROWS_PER_KEPT_WEIGHT = 50  # at about 12 bits a weight, the code then costs m / 6 nats
_OF_PRETRAINING = ("posterior.pretrain_steps", "posterior.pretrain_learning_rate", "posterior.batch_size")


@dataclass(frozen=True, kw_only=True)
class Compression(DataFree):
    compression: CompressionSettings = field(default_factory=CompressionSettings)

    family, suits_signs = "code", False

    def completed(self, task: Task, m: int) -> Self:
        kept, rate = -(-m // _ROWS_PER_KEPT_WEIGHT), 0.1 if task.convexity else 0.003
        settings = filled(self.compression, kept=kept, learning_rate=rate)
        return replace(super().completed(task, m), sigma=1.0, scale=1.0, compression=settings)

    def unread(self, linear: bool) -> dict[str, str]:
        paths = [*OF_WIDTH, *(path for path in OF_POSTERIOR if path not in _OF_PRETRAINING)]
        return dict.fromkeys(paths, "compression has no width, no Gaussian posterior and no draws")
