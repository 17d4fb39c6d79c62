"""Noisy descent that pays for how far its neighbours' steps lie from its own.

Only `neighbours` reads the sample, and only `release` reads what it returns or the noise. Everything else is
given the plan, the set-aside slice and the earlier releases, and so cannot depend on anything more.
"""
