"""Certify the first two stages of an ImageNet ResNet-18 on the digits: a new head alone, then every weight.

    pip install huggingface_hub safetensors
    python experiments/own_model/pretrained_resnet.py runs/resnet

The weights are timm's resnet18.a1_in1k (Wightman, Touvron and Jegou 2021), from huggingface.co.
"""

import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax.traverse_util import unflatten_dict
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

import stable_priors as sp
from stable_priors._util.numbers import rounded_up

SETTINGS = {
    "prior": {"steps": 96, "learning_rate": 0.01, "batch_size": 32},
    "posterior": {"steps": 150, "batch_size": 32},
    "risk": {"draws": 3000},
}


class ResNet(nn.Module):
    """Each layer has the name that it has in timm."""

    @nn.compact
    def __call__(self, x, train: bool):
        norm = partial(nn.BatchNorm, use_running_average=not train)

        def conv(x, width, size, stride, name):
            return nn.Conv(width, (size, size), stride, padding=size // 2, use_bias=False, name=name)(x)

        x = jax.image.resize((x - 0.45) / 0.225, (len(x), 32, 32), "linear")
        x = conv(jnp.stack([x] * 3, axis=-1), 64, 7, 2, "conv1")
        x = nn.max_pool(nn.relu(norm(name="bn1")(x)), (3, 3), (2, 2), ((1, 1), (1, 1)))
        for block, width in {"layer1.0": 64, "layer1.1": 64, "layer2.0": 128, "layer2.1": 128}.items():
            stride = width // x.shape[-1]
            h = nn.relu(norm(name=f"{block}.bn1")(conv(x, width, 3, stride, f"{block}.conv1")))
            h = norm(name=f"{block}.bn2")(conv(h, width, 3, 1, f"{block}.conv2"))
            if stride > 1:
                x = norm(name=f"{block}.downsample.1")(conv(x, width, 1, stride, f"{block}.downsample.0"))
            x = nn.relu(x + h)
        x = nn.LayerNorm(use_bias=False, use_scale=False)(x.reshape(len(x), -1))
        return nn.Dense(10, kernel_init=nn.initializers.zeros, name="head")(x)


def pretrained():
    """Return timm's arrays as Linen variables. The head is left out, so `certify` draws it."""
    places = {
        "weight": ("params", "scale"),
        "bias": ("params", "bias"),
        "running_mean": ("batch_stats", "mean"),
        "running_var": ("batch_stats", "var"),
    }
    variables = {}
    for name, array in load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")).items():
        layer, _, kind = name.rpartition(".")
        if kind in places and layer.startswith(("conv1", "bn1", "layer1", "layer2")):
            collection, leaf = ("params", "kernel") if array.ndim == 4 else places[kind]
            variables[collection, layer, leaf] = array.transpose(2, 3, 1, 0) if array.ndim == 4 else array
    return unflatten_dict(variables)


def main(folder):
    digits = load_digits()
    x, y, params = digits.images / 16, digits.target, pretrained()
    for name, trainable in {"head": "head", "all": None}.items():
        model = sp.Model(ResNet(), params=params, weights="independent", trainable=trainable)
        result = sp.certify(model, x, y, config=SETTINGS | {"searched": 2**25}, out=folder / name)
        certificate, status = result.certificate, sp.verify(folder / name, x, y, model=model).status
        print(
            f"{name}: bound {rounded_up(certificate.bound)} ({certificate.grade}), verify status {status}, "
            f"empirical risk {certificate.risk.mean:.4f}, KL {certificate.terms.kl:.0f}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
