"""Reinforcement learning with finitely many states and actions, where a policy is a table."""
