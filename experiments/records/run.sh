#!/usr/bin/env bash
# From the repository's root, run and verify every record, into runs/records/.
set -euo pipefail

for file in "$(dirname "$0")"/*.toml; do
    out=runs/records/$(basename "$file" .toml)
    stable-priors run --config "$file" --out "$out"
    own=()
    if [[ $file == */mnist-best.toml ]]; then # a run folder holds no code
        own=(--model experiments.records.mnist_cnn:network --prior experiments.records.mnist_cnn:prior)
    fi
    stable-priors verify "$out" "${own[@]}"
done
