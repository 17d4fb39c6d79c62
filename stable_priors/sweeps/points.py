"""Certify the points of a sweep, reusing what consecutive points share."""

from dataclasses import replace
from functools import partial
from statistics import median_low

import numpy as np

from stable_priors._util.refusals import NotApplicable
from stable_priors.data.examples import Examples
from stable_priors.pipeline.footprint import require_room, require_room_for_data
from stable_priors.pipeline.problem import Problem, pose
from stable_priors.pipeline.result import Result
from stable_priors.pipeline.run import certify_problem
from stable_priors.pipeline.screening import require_used
from stable_priors.pipeline.setup import Setup, set_up
from stable_priors.priors.kinds.built_in import Descending
from stable_priors.priors.recipe import Candidate
from stable_priors.runs.certificates import Record
from stable_priors.runs.record import environment, record_of
from stable_priors.settings.config import Config, configure
from stable_priors.stability.search import allot
from stable_priors.sweeps.grid import Grid
from stable_priors.sweeps.groups import Group, Point, features_of, trajectory_of


class Certifier:
    """Holds the latest point's features and trajectory, for the next point to use if they are its own."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._problems: dict[Config, Problem] = {}
        self._trajectories: dict[tuple[Config, tuple[int, ...]], list[Candidate]] = {}
        self._records: dict[tuple[Config, tuple[int, ...]], Record] = {}

    def record(self, point: Point, group: Group, data: Examples) -> Record:
        """Certify one point of `group`. A baseline that no axis changes is certified only once."""
        problem = self._problem(point, data)
        if (key := (point.config, tuple(map(id, point.code.parts.values())))) not in self._records:
            result = certify_problem(problem, data.sha256, partial(self._candidates, group))
            joint = {"joint_bound": result.certificate.among(self._grid.size).bound}
            self._records[key] = (
                _worst_neighbours(result) | joint | {"record": record_of(result) | environment()}
            )
        return self._records[key]

    def _problem(self, point: Point, data: Examples) -> Problem:
        if (key := features_of(point.config)) not in self._problems:
            for held in (self._problems, self._trajectories, self._records):
                held.clear()
            require_room_for_data(key, data)
            self._problems[key] = require_used(pose(key, data, code=point.code), key)
        shared = self._problems[key]
        config = replace(point.config, features=shared.config.features, model=shared.config.model)
        problem = replace(shared, config=config, code=point.code)
        # Along the steps, take the middle one of the step sizes that a run would try.
        if self._grid.sweeps_steps and (rates := set_up(problem).config.prior.learning_rate):
            problem = replace(problem, config=configure(config, {"prior.learning_rate": median_low(rates)}))
        return problem

    def _candidates(self, group: Group, setup: Setup) -> list[Candidate]:
        """Build a descent once for all the group's step counts, whether their points are done or not."""
        recipe, problem = setup.recipe, setup.problem
        if not isinstance(recipe, Descending):
            return setup.candidates()
        counts = {steps for other in group for steps in other.config.prior.steps or recipe.step_counts}
        try:
            centres = self._centres(recipe, problem, tuple(sorted(counts)))
        except NotApplicable:  # a proof may cover this point's steps, though not the longest
            centres = self._centres(recipe, problem, tuple(recipe.step_counts))
        return setup.under_rule(recipe.gridded(centres, problem.task, problem.sample))

    def _centres(self, recipe: Descending, problem: Problem, steps: tuple[int, ...]) -> list[Candidate]:
        if (key := (trajectory_of(problem.config), steps)) not in self._trajectories:
            self._trajectories.clear()
            longest = replace(recipe, steps=steps, shares_neighbours=True)
            require_room(Setup(problem, longest))
            self._trajectories[key] = list(
                longest.centres(problem.task, problem.sample, problem.config.seed, None)
            )
        return self._trajectories[key]


def _worst_neighbours(result: Result) -> Record:
    """How far the random neighbours, and all of them, moved the prior's centre."""
    if result.distances is None:
        worst = 0.0 if result.prior.sensitivity == 0 and not result.config.prior.fit else None
        return {"random_sensitivity": worst, "searched_sensitivity": worst}
    final = result.distances[:, -1]
    fresh = final[np.array(allot(result.config.neighbours)) == "fresh"]
    return {
        "random_sensitivity": max(fresh.tolist(), default=None),
        "searched_sensitivity": float(final.max()),
    }
