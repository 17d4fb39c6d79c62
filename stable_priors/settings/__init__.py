"""Every setting of a run. Nothing here imports JAX."""
