"""The bound against the number of steps that a trajectory takes, beside four other kinds of prior.

Run it from the repository's root. It keeps each sweep's table in experiments/results/trajectory/, and draws
docs/figures/steps.png from those. With --draw it only draws.
"""

import shutil
import sys
from pathlib import Path

import stable_priors as sp
from stable_priors.report.figures.marks import draw_graded, draw_level, handle
from stable_priors.report.figures.points import Sweep
from stable_priors.report.style import MARKERS, PALETTE, StyledFigure, line_style, styled

RESULTS = Path("experiments/results/trajectory")
DATA = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST"}
STEPS = [1, 2, 4, 8, 16, 32, 64, 128]
MODELS = {
    "mlp": {"model": {"name": "mlp", "hidden": [64]}, "features": {"kind": "pca", "components": 40}},
    "cnn": {
        "model": {"name": "cnn", "channels": [4, 8], "strides": [2, 2], "pools": [1, 1], "dense": 0},
        "data": {"examples": 6000},
    },
}
NOISE = {"mlp": 0.2, "cnn": 0.4}
LEAKS = {"mlp": [200, 500], "cnn": [60, 150]}
SHORT_POSTERIOR = {"posterior": {"steps": 600}, "risk": {"draws": 50_000}}


def arms(model):
    """Return each sweep's own settings and axes."""
    along_steps = {"predictor": "fixed", "sweep": {"prior.steps": STEPS}}
    others = {"sweep": {"prior.kind": ["data-free", "cross-fit", "hold-out"]}}
    proved = {"prior": {"steps": 1}, "neighbours": {"count": 1, "strategies": "fresh"}}
    return {
        "fixed-noise": along_steps | {"trajectory": {"noise": NOISE[model]}},
        "tuned-noise": along_steps | {"trajectory": {"leak": LEAKS[model]}},
        "others": SHORT_POSTERIOR | others,
        "proved": SHORT_POSTERIOR | proved | {"sweep": {"prior.kind": ["proved"]}},
    }


def run():
    for model, shared in MODELS.items():
        for arm, own in arms(model).items():
            name, axes = f"{model}-{arm}", {"data.source": list(DATA), "seed": list(range(5))} | own["sweep"]
            sp.sweep(shared | own | {"sweep": axes}, out := Path("runs/trajectory", name))
            (RESULTS / name).mkdir(parents=True, exist_ok=True)
            for file in ("sweep.json", "results.csv"):
                shutil.copy(out / file, RESULTS / name)


def medians(model, arm, data):
    points = Sweep(arm, sp.load_sweep(RESULTS / f"{model}-{arm}")).points
    return points[points["data.source"] == data]


def draw_panel(panel, model, data):
    """Draw one model on one data set, and return what the legend needs."""
    handles, colours = [], iter(PALETTE)
    for arm, marker in zip(("fixed-noise", "tuned-noise"), MARKERS, strict=False):
        draw_graded(
            panel, medians(model, arm, data), "prior.steps", "bound", "grade", colour := next(colours), marker
        )
        handles.append(
            handle(f"trajectory, {arm.replace('-', ' ')}", line_style("certified", colour, marker))
        )
    for arm in ("others", "proved"):
        for point in medians(model, arm, data).to_dict("records"):
            draw_level(panel, point, "bound", style := line_style(point["grade"], next(colours), ""))
            handles.append(handle(point.get("prior.kind", arm), style))
    panel.set_xscale("log")
    panel.set_xticks(STEPS, map(str, STEPS), minor=False)
    panel.minorticks_off()
    panel.set(ylim=(0, None), title=f"{model} on {DATA[data]}", xlabel="steps", ylabel="certified error rate")
    return handles


def draw():
    with styled():
        figure = StyledFigure((5.5, 4.2), layout="constrained")
        for model, row in zip(MODELS, figure.subplots(2, 2), strict=True):
            for data, panel in zip(DATA, row, strict=True):
                handles = draw_panel(panel, model, data)
        figure.legend(handles=handles, loc="outside lower center", ncols=3)
        figure.savefig("docs/figures/steps.png", dpi=200)


if __name__ == "__main__":
    if "--draw" not in sys.argv:
        run()
    draw()
