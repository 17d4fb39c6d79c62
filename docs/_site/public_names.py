"""Tell mkdocstrings where each public name is defined.

It reads source without running it, so it cannot follow a name that is imported on first use, or a bound
that is wrapped in a check of its arguments.
"""

import sys
from importlib import import_module
from pathlib import Path

import griffe

MODULES = [
    "stable_priors",
    *(f"stable_priors.{name}" for name in ("bounds", "data", "graphs", "models", "priors", "posterior")),
    "stable_priors.reinforcement",
]


class PublicNames(griffe.Extension):
    def on_package(self, *, pkg, **_):
        if pkg.name != "stable_priors":
            return
        sys.path.insert(0, str(Path(__file__).parents[2]))  # document this checkout, not an installed copy
        for path in MODULES:
            module, documented = import_module(path), pkg.modules_collection[path]
            for name in module.__all__:
                value = getattr(module, name)
                if callable(value) and value.__module__ != path:
                    documented.members.pop(name, None)
                    documented.set_member(name, griffe.Alias(name, f"{value.__module__}.{value.__name__}"))
                    if hasattr(value, "__wrapped__"):  # its list of arguments is added at import
                        documented[name].final_target.docstring.value = value.__doc__
