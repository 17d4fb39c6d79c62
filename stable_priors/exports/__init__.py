"""A fixed predictor as a folder that runs without this package."""
