"""Policy evaluation on Mountain Car, for the policy that pushes along the velocity.

python experiments/reinforcement/mountain_car.py
"""

import numpy as np

import stable_priors as sp

DISCOUNT, CELLS = 0.99, 16
LOW, HIGH = np.array([-1.2, -0.07]), np.array([0.5, 0.07])  # of the position and the velocity


def episodes(count, seed):
    """Return the cell of each uniform start, and its value: the only reward is 1, at the goal."""
    starts = np.random.default_rng(seed).uniform(LOW, HIGH, (count, 2))
    (position, velocity), values, weight = starts.T, np.zeros(count), 1.0
    while not values.all():
        push = np.where(velocity < 0, -0.001, 0.001)
        velocity = np.clip(velocity + push - 0.0025 * np.cos(3 * position), LOW[1], HIGH[1])
        position = np.clip(position + velocity, LOW[0], 0.6)
        velocity = np.where(position == LOW[0], np.maximum(velocity, 0), velocity)
        values = np.where((values == 0) & (position >= HIGH[0]), weight, values)
        weight *= DISCOUNT
    return ((starts - LOW) / (HIGH - LOW) * CELLS).astype(int) @ [CELLS, 1], values


problem = sp.reinforcement.policy_evaluation(
    lambda table, cell: table[cell],
    *episodes(100_000, seed=0),
    largest=1,
    params=np.full(CELLS**2, 0.5, np.float32),
    weights="independent",
)
task, sample = problem.task, problem.sample
cells, values = episodes(100_000, seed=1)
print(f"the best constant has a mean squared error of {values.var():.4f}")


def cell_means(fold_out):
    first = fold_out.x["first"]
    totals, counts = (np.bincount(first, weights, CELLS**2) for weights in (fold_out.y - 0.5, None))
    return {"weights": np.float32(totals / np.maximum(counts, 1))}


priors = {
    "prior N(0.5, 0.25^2)": sp.priors.data_free(task, sample, sigma=0.25),
    "cross-fit": sp.priors.unseen(cell_means, sample, sigma=0.01),
}
for name, prior in priors.items():
    result = problem.assess(prior, problem.least_squares(prior), draws=1_000_000)
    truth = np.mean((result.values(cells, seed=0) - values) ** 2)
    print(f"{name}: at most {result.bound:.4f} ({result.certificate.grade}), on new starts {truth:.4f}")
