#!/usr/bin/env bash
# The trajectory's bound against its steps. Then the paper's recipe as it is written, on both networks, and a
# cross-fit certificate for each. Finished runs are reused.
set -euo pipefail
cd "$(dirname "$0")/../.."

python experiments/paper_recipe/ablation.py
for name in mlp cnn mlp-cross-fit cnn-cross-fit; do
    stable-priors run --config "experiments/paper_recipe/$name.toml" --out "runs/paper-recipe-$name"
done
