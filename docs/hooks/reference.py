"""Write the API reference: a page for each module, from the docstrings of its own names."""

import importlib
import inspect
import re
from pathlib import Path

import fastml


def is_ours(thing):
    origin = getattr(getattr(thing, "fget", thing), "__module__", None) or ""
    return origin.startswith("fastml")


def entries(module, seen):
    """Yield a directive for each class and function that no earlier page has."""
    for name in sorted(module.__all__):
        thing = getattr(module, name)
        if not (callable(thing) and is_ours(thing)) or thing in seen:
            continue
        seen.add(thing)
        if inspect.isclass(thing):
            # What dozens of classes inherit is listed once, under their base.
            bases = "" if name == "Sequential" else "Layer, Callback"
            options = f"   :members:\n   :undoc-members:\n   :inherited-members: {bases}\n"
            yield f".. autoclass:: {module.__name__}.{name}\n{options}"
        else:
            yield f".. autofunction:: {module.__name__}.{name}\n"


def with_submodules(module):
    inner = (getattr(module, name) for name in module.__all__)
    return [*(each for each in inner if inspect.ismodule(each)), module]


def write_pages(app):
    folder, seen = Path(app.srcdir, "generated", "reference"), set()
    folder.mkdir(parents=True, exist_ok=True)
    for name in ["fastml", *(f"fastml.{family}" for family in fastml._FAMILIES)]:
        module = importlib.import_module(name)
        parts = [f"{name}\n{'=' * len(name)}\n", f"{module.__doc__}\n"]
        parts += [entry for each in with_submodules(module) for entry in entries(each, seen)]
        (folder / f"{name}.rst").write_text("\n".join(parts))


def skip_member(app, what, name, member, skip, options):
    """Leave out what scikit-learn's base classes add, and attributes, which docstrings list."""
    is_attribute = name.endswith("_") or not (callable(member) or member.__doc__)
    return skip or is_attribute or not is_ours(member) or name.endswith("_request")


def escape_markup(app, what, name, thing, options, lines):
    """Keep ``n_iter_`` from being read as a link, and ``|w|`` as a substitution."""
    for at, line in enumerate(lines):
        if line.lstrip().startswith(">>>"):
            break
        lines[at] = re.sub(r"(`+[^`]*`+)|(?<=[^\W_])_\b|\|", lambda m: m[1] or "\\" + m[0], line)


def setup(app):
    app.connect("autodoc-process-docstring", escape_markup, priority=600)  # after Napoleon
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-skip-member", skip_member)
