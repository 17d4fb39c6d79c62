"""The predictors, stages and other problems, with few steps, in Python and by the command that matches."""

import contextlib
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import gymnax
import jax
import numpy as np
import optax
import pandas as pd
import tomli_w

import stable_priors as sp
from experiments.benchmarks import operations
from experiments.benchmarks.timing import Timing, with_jax
from stable_priors._runtime.meshes import off_mesh
from stable_priors.exports.standalone import Predictor

STEPS, HIDDEN, TOKENS, NODES, HORIZON = 20, 48, 24, 18, 20
SIGMAS = sp.priors.Ladder.around(0.1)
TRAJECTORY = {"model": {"name": "mlp", "hidden": [HIDDEN]}, "prior": {"kind": "trajectory", "steps": 8}}
CROSS_FIT = {"kind": "cross-fit", "steps": STEPS, "learning_rate": 0.5}
OWN = "experiments.extending.prior_and_bound:Decayed"

Work = Callable[[], Any]
Works = dict[str, tuple[Work, ...]]  # for each feature, its call and then any command

command = off_mesh(operations.command)  # as the calls are, so that it reuses their programs


def time_all(m: int, width: int, classes: int) -> dict[str, list[Timing]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return {
            name: [with_jax(work)[0] for work in works]
            for group in (tables, stages, graphs, policies, learners)
            for name, works in group(m, width, classes).items()
        }


def blobs(m: int, width: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    centres, y = random.normal(size=(classes, width)), random.integers(classes, size=m)
    return ((centres[y] + 2 * random.normal(size=(m, width))) / width**0.5).astype(np.float32), y


def short(m: int) -> dict[str, Any]:
    return {"posterior": {"steps": STEPS}, "risk": {"draws": m}}


def tables(m: int, width: int, classes: int) -> Works:
    """Python is given a data frame, with a column of words and one with gaps, and a command its CSV file."""
    numbers, labels = blobs(2 * m, width, classes)
    frame = pd.DataFrame(numbers.astype(np.float64).round(5)).add_prefix("x")
    frame = frame.assign(x0=np.where(frame.x0 > 0, "up", "down"), x1=frame.x1.where(frame.x2 < 0.2))
    x, fresh, y = frame[:m], frame[m:], labels[:m]
    targets = {"class": y, "amount": 100 * numbers[:m, :5].sum(1)}
    for label, values in targets.items():
        x.assign(**{label: values}).to_csv(f"{label}.csv", index=False)
    fresh.to_csv("fresh.csv", index=False)

    def run(out: str, settings: dict[str, Any], label: str = "class") -> tuple[Work, Work]:
        Path(f"{out}.toml").write_text(tomli_w.dumps(settings))
        line = f"run --config {out}.toml --data {label}.csv --label {label} --out {out}/command"
        call = partial(sp.certify, None, x, targets[label], config=settings, out=f"{out}-python/run")
        return lambda: call().certificate.bound, partial(command, line)

    def classify(rows: pd.DataFrame) -> np.ndarray:
        return rows.iloc[:, 2 : 2 + classes].to_numpy().argmax(1)

    folder, result = "fixed/command", cache(lambda: sp.load("fixed/command"))
    linear = short(m) | {"prior": CROSS_FIT}
    one_draw = {"prior": CROSS_FIT, "posterior": {"steps": STEPS}, "predictor": "fixed", "per_class": True}
    return {
        "trajectory, one fixed network": run("fixed", TRAJECTORY | {"predictor": "fixed"}),
        "`verify` of it": (lambda: sp.verify(folder, x, y).status, partial(command, f"verify {folder}")),
        "`predict`": (
            lambda: result().predict(fresh),
            partial(command, f"predict {folder} --data fresh.csv --out labels.csv"),
        ),
        "`export`": (
            partial(sp.export, folder, "exported"),
            partial(command, f"export {folder} --out exported-again"),
        ),
        "the exported program": (lambda: Predictor(Path("exported")).predict(fresh),),
        "`transfer`": (lambda: result().transfer(classify, fresh).bound,),
        "`certify_hold_out`": (lambda: sp.certify_hold_out(classify, x, y).bound,),
        "trajectory, with a posterior": run("random", TRAJECTORY | short(m)),
        "`plot_training`": (lambda: sp.plot_training(sp.load("random/command")).savefig("training.png"),),
        "one fixed draw, with `per_class`": run("draw", one_draw),
        "the mean": run("mean", linear | {"predictor": "mean"}),
        "regression": run("real", linear | {"model": {"loss": "absolute", "loss_cap": 100}}, "amount"),
        "the prior `hold-out`": run("held", {"prior": CROSS_FIT | {"kind": "hold-out"}}),
        "your own recipe and rule": run("own", short(m) | {"prior": {"kind": OWN}}),
    }


class Network(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.outputs)(nn.relu(nn.Dense(HIDDEN)(x)))


class Tagger(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return Network(self.outputs)(nn.Embed(500, 16)(x["ids"]) * x["mask"][..., None].astype("float32"))


def cross_fitted(task: Any, sample: Any) -> Any:
    centre = partial(sp.descend, task, optimiser=optax.adam(0.01), steps=STEPS, batch_size=64)
    return sp.priors.unseen(centre, sample, sigma=SIGMAS)


def stages(m: int, width: int, classes: int) -> Works:
    sample, random = sp.data.Sample(*blobs(m, width, classes)), np.random.default_rng(0)
    ids = random.integers(500, size=(m, TOKENS))
    mask = np.arange(TOKENS) < random.integers(4, TOKENS, (m, 1))
    tagged = {"ids": ids, "mask": mask}, np.where(mask, ids % classes, -100)
    matrices = [random.normal(size=shape) for shape in ((width, HIDDEN), (HIDDEN, classes))]

    @cache
    def fitted() -> tuple[Any, ...]:
        task = sp.models.task(Network(classes), sample)
        trainer = sp.posterior.trainer(task, sample, cross_fitted(task, sample), steps=STEPS)
        state, step = trainer.init(), jax.jit(trainer.step)
        for _ in range(STEPS):
            state, _ = step(state, sample)
        return task, sample, *trainer.finish(state)

    def perturbed() -> Any:
        few = sp.data.Sample(*blobs(m // 10, 4, 2))  # it makes 256 passes for each weight
        task = sp.models.task("linear", few)
        mean = sp.descend(task, few, optax.adam(0.01), steps=STEPS)
        return sp.posterior.perturbed(task, few, sp.priors.data_free(task, few, sigma=SIGMAS), mean)

    settings = short(m) | {"prior": CROSS_FIT}
    return {
        "the stages, from `task` to `assess`": (lambda: sp.assess(*fitted(), draws=m).bound,),
        "`derandomise`": (lambda: sp.derandomise(*fitted()).certificate.bound,),
        "`perturbed`": (perturbed,),
        "`dense_margin_bound`": (partial(sp.graphs.dense_margin_bound, matrices, *sample),),
        "a dict of tokens, a label for each": (
            partial(sp.certify, Tagger(classes), *tagged, config=settings),
        ),
    }


def graphs(m: int, *_: int) -> Works:
    made, labels = sp.graphs.erdos_renyi(m // 4, NODES)
    edges = np.concatenate([graph.edges + NODES * at + 1 for at, graph in enumerate(made)])
    files = {"A": edges, "graph_indicator": np.arange(NODES * len(made)) // NODES + 1, "graph_labels": labels}
    Path("graphs").mkdir()
    for name, values in files.items():
        pd.DataFrame(values).to_csv(f"graphs/made_{name}.txt", header=False, index=False)
    padded = cache(lambda: sp.graphs.pad(made, labels)[:2])
    result = cache(lambda: sp.certify("gcn", *padded(), config=short(m // 4) | {"prior": CROSS_FIT}))
    return {
        "`graphs.read`": (partial(sp.graphs.read, "graphs"),),
        "`graphs.pad`": (padded,),
        "`certify` of a `gcn`": (result,),
        "`graphs.margin_bounds`": (lambda: sp.graphs.margin_bounds(result(), *padded()),),
    }


def policies(m: int, width: int, actions: int) -> Works:
    """The tables have `width` states, and an action for each class."""
    (x, best), random, library = blobs(m, width, actions), np.random.default_rng(1), sp.reinforcement
    log = (taken := random.integers(actions, size=m)), 1.0 * (taken == best), np.full(m, 1 / actions)
    states, table = random.integers(width, size=m), np.zeros(width, np.float32)
    counts = random.multinomial(m, random.dirichlet(np.ones(width), (width, actions)))
    transitions = library.Transitions(counts, random.random((width, actions)), 0.9)
    candidates = random.integers(actions, size=(256, width))

    def certified(problem: Any) -> float:
        prior = cross_fitted(problem.task, problem.sample)
        return problem.assess(*problem.train(prior, steps=STEPS), draws=problem.sample.size).bound

    def simulated() -> float:
        pole, defaults = gymnax.make("CartPole-v1")
        poles = jax.vmap(lambda length: defaults.replace(length=length))(random.uniform(0.3, 1, m // 4))
        return certified(library.episodes(Network(2), pole, poles, horizon=HORIZON, limits=(0, HORIZON)))

    def evaluated() -> float:
        problem = library.policy_evaluation(
            lambda table, state: table[state], states, log[1], largest=1, params=table, weights="independent"
        )
        prior = sp.priors.data_free(problem.task, problem.sample, sigma=0.25)
        return problem.assess(prior, problem.least_squares(prior), draws=m).bound

    return {
        "`episodes`": (simulated,),
        "`logged`": (lambda: certified(library.logged(Network(actions), x, *log, cap=actions)),),
        "`policy_evaluation`": (evaluated,),
        "`certify_bandit`": (
            partial(library.certify_bandit, states, *log, shape=(width, actions), cap=actions),
        ),
        "`certify_model_based`": (partial(library.certify_model_based, transitions, policies=candidates),),
        "`certify_model_free`": (partial(library.certify_model_free, transitions, prior=(5, 5), draws=m),),
    }


def learners(m: int, *_: int) -> Works:
    x = np.random.default_rng(0).normal(size=(m, 6))
    sphere, y = x / np.linalg.norm(x, axis=1, keepdims=True), np.maximum(x[:, 0], 0)
    cases = {
        "positive_relu": (partial(sp.learners.positive_relu, units=2), x, y),
        "sphere_descent": (partial(sp.learners.sphere_descent, steps=STEPS), sphere, sphere[:, 0]),
        "alphatron": (partial(sp.learners.alphatron, degree=2, steps=STEPS), sphere, 1.0 * (y > 0)),
    }
    return {f"`{name}`": (partial(sp.learners.certify, *case, cap=1),) for name, case in cases.items()}
