"""Bound a PyTorch network that was trained on all of MNIST's training set, with no label held out.

    stable-priors run --config experiments/records/mnist-best.toml --out runs/records/mnist-best
    python -m experiments.own_model.pytorch_transfer runs/records/mnist-best

It needs `pip install torch`. The network learns from the labels alone, and not from the certified one.
"""

import sys

import torch
from torch import nn
from torch.nn import functional

import stable_priors as sp
from stable_priors.data.datasets import load_dataset

EPOCHS, BATCH = 8, 128
READINGS = 2  # of the test images: we have run this script twice


def block(inputs, outputs, kernel, **how):
    return [nn.Conv2d(inputs, outputs, kernel, bias=False, **how), nn.BatchNorm2d(outputs), nn.ReLU()]


def distorted(images, strength):
    """Turn, stretch, shear and shift each image a little."""
    maps = torch.eye(2, 3) + strength * torch.randn(len(images), 2, 3)
    grid = functional.affine_grid(maps, images.shape, align_corners=False)
    return functional.grid_sample(images, grid, align_corners=False)


def train(x, y, epochs=EPOCHS):
    torch.manual_seed(0)
    network = nn.Sequential(
        *block(1, 32, 5, stride=2, padding=2),
        *block(32, 48, 3),
        nn.MaxPool2d(2),
        *block(48, 96, 3),
        *block(96, 128, 3),
        nn.Flatten(),
        nn.Linear(4 * 128, 10),
    ).to(memory_format=torch.channels_last)
    images, labels = torch.tensor(x)[:, None], torch.tensor(y).long()
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(y)).split(BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, len(batches), pct_start=0.15)
    for step, rows in enumerate(batches):
        logits = network(distorted(images[rows], 0.1 if step < 0.8 * len(batches) else 0.05))
        optimiser.zero_grad()
        functional.cross_entropy(logits, labels[rows], label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def main(folder):
    result = sp.load(folder, model="experiments.records.mnist_cnn:network")
    mnist = load_dataset("mnist")
    network = train(mnist.x, mnist.y)

    @torch.no_grad()
    def predict(x):
        return torch.cat([network(part).argmax(1) for part in torch.tensor(x)[:, None].split(500)])

    x_fresh, _ = mnist.test  # both predictors are now frozen, and these labels are never read
    transfer = result.transfer(predict, x_fresh, delta=0.025, searched=READINGS)
    print(f"the certified network errs at most {transfer.certified.bound:.6f}")
    print(f"the two disagree on {transfer.disagreement.risk.mean:.4f} of the fresh images")
    print(transfer)


if __name__ == "__main__":
    main(sys.argv[1])
