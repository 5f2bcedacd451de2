"""A description of this installation."""

import platform
from importlib.metadata import version

import fastml
from fastml import _kernels
from fastml._core.runtime.config import setting
from fastml._core.runtime.threads import thread_limit
from fastml._kernels.loop import HAS_OPENMP


def show_config() -> None:
    """Print the kernel build and the number of threads in use, and the versions around them.

    Examples
    --------
    >>> import fastml
    >>> fastml.show_config()  # doctest: +ELLIPSIS
    fastml: ...
    build: ...
    threads: ...
    """
    facts = {
        "fastml": fastml.__version__,
        "build": f"{_kernels.ISA} (this CPU runs {', '.join(_kernels.SUPPORTED)})",
        "threads": thread_limit() if HAS_OPENMP else "1 (built without OpenMP)",
        "progress": setting("progress"),
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba")},
    }
    for name, fact in facts.items():
        print(f"{name}: {fact}")
