"""A kind of prior: its options, their defaults, and how it builds its priors from a sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from numpy.typing import NDArray

from stable_priors._util.extensions import Extension
from stable_priors.data.sample import Sample
from stable_priors.models.tasks import Task
from stable_priors.priors.constructors import one_of
from stable_priors.priors.prior import Prior
from stable_priors.trajectory.walk import Trajectory


@dataclass(frozen=True)
class Candidate:
    """One of a recipe's priors, before training has chosen its width and scale."""

    prior: Prior
    steps: int = 0
    learning_rate: float = 1.0
    index: int = 0  # tells apart those with the same steps and learning rate
    distances: Callable[[], NDArray[Any]] | None = None  # measures [neighbour, step], if it has neighbours
    trajectory: Trajectory | None = None  # the releases that it was made from


class Aside(NamedTuple):
    """Rows that the bound does not count."""

    x: Any  # raw inputs
    y: Any
    as_inputs: Callable[[Any], Any]  # from raw inputs to the task's


@dataclass(frozen=True)
class Context:
    """What the pipeline knows beyond the task and the sample. Only built-in recipes are told."""

    inputs: Any = None  # the features of the sample's rows, before any frozen layers
    adapter: Any = None  # runs those layers, and turns a user's weights into a displacement
    unlabelled: Any = None  # returns the features of the set-aside slice
    aside: Aside | None = None  # that slice, if the features have one
    fit_scattering: Any = None  # from images, whether to deskew and m, to their default scattering features
    optimiser: Any = None  # a user's Optax object
    is_standardised: bool = False
    is_pretrained: bool = False
    is_grouped: bool = False
    choice_cost: float = 3.0  # ln(searched / delta)


@dataclass(frozen=True)
class Recipe(Extension):
    """A kind of prior. Subclass it as a frozen dataclass whose fields are its options, and write `build`.

    Each option that is plain data is also the setting `recipe.NAME`, which overrides it and which a sweep can
    vary. The certificate states that the recipe reads the sample only through the constructors.
    """

    reads_prior_table: ClassVar[bool] = False  # whether options such as `steps` are the settings `prior.*`
    is_stable: ClassVar[bool] = True  # False if the paper's theorems can never apply
    has_one_posterior: ClassVar[bool] = True  # False if it has one for each fold
    # The defaults were developed on the named data sets, so a certificate for one pays for that search.
    searched_on_named_data: ClassVar[int] = 2**25

    @property
    def size(self) -> int:
        """The most priors that `build` returns, known before any data. The certificate pays for them all."""
        return 1

    @property
    def ships_centre(self) -> bool:
        """Whether the predictor is the prior's centre itself, so that no posterior is trained."""
        return False

    def build(self, task: Task, sample: Sample, seed: int) -> Prior | Sequence[Prior]:
        """Return a prior from a constructor in `sp.priors`, or several for training to choose from."""
        raise NotImplementedError(f"the recipe {self.name} needs a method build(self, task, sample, seed)")

    def completed(self, task: Task, m: int) -> Self:
        """Fill in the open options, from the task's shapes and the number of examples alone."""
        return self

    def candidates(self, task: Task, sample: Sample, seed: int, rate: float | None = None) -> list[Candidate]:
        """Build the priors, with the whole grid paid for. Those of other learning rates may be left out."""
        built = self.build(task, sample, seed)
        priors = list(built) if isinstance(built, Sequence) else [built]
        if not priors or not all(isinstance(prior, Prior) for prior in priors):
            raise ValueError(
                f"the recipe {self.name} must build a prior or a list of them, got {built!r:.80}"
            )
        if len(priors) > self.size:
            raise ValueError(
                f"the recipe {self.name} built {len(priors)} priors, but its size is {self.size}"
            )
        return [Candidate(one_of(prior, self.size), index=index) for index, prior in enumerate(priors)]

    def retraced(
        self, task: Task, sample: Sample, seed: int, point: tuple[int, float, int], releases: NDArray[Any]
    ) -> list[Candidate]:
        """Rebuild the candidate with these steps, learning rate and index from its stored releases."""
        raise ValueError(f"the prior {self.name} makes no releases")

    def within(self, context: Context) -> Self:
        return self

    def unread(self, linear: bool) -> dict[str, str]:
        """The settings that it would not read after all, each with the reason."""
        return {}

    def require_sound(self, task: Task) -> None:
        """Refuse a new run on a task that the recipe's proof does not cover."""

    def copies(self) -> tuple[int, int]:
        """How many copies of the weights it holds as centres, and as snapshots of a descent."""
        return self.size, 0
