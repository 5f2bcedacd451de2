"""The user's settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

from fastml._core.rules import BOOLEAN, integer, one_of

# OpenMP ends the process if it cannot start a thread.
_MOST_THREADS = 1024
_RULES = {
    "threads": one_of("auto") | integer(1, _MOST_THREADS),
    "progress": one_of("auto") | BOOLEAN,
}
_PROCESS_WIDE = dict.fromkeys(_RULES, "auto")
_settings: ContextVar[dict[str, Any]] = ContextVar("fastml_settings", default=_PROCESS_WIDE)


def setting(name: str) -> Any:
    return _settings.get()[name]


def set_config(
    *,
    threads: int | Literal["auto"] | None = None,
    progress: bool | Literal["auto"] | None = None,
    **scikit_learn: Any,
) -> None:
    """Change settings for the whole process, or for the enclosing `config_context`.

    Parameters
    ----------
    threads : int or "auto", optional
        The most threads that a call uses. "auto", the default, follows the CPU affinity, a
        container's quota, ``OMP_NUM_THREADS``, threadpoolctl and joblib. None changes nothing.
    progress : bool or "auto", optional
        Whether a call that lasts over two seconds shows a bar. "auto", the default, shows one on
        a terminal or in a notebook. None changes nothing.
    **scikit_learn
        Passed to ``sklearn.set_config``: ``transform_output``, for one.

    Examples
    --------
    >>> import fastml
    >>> fastml.set_config(threads=1)
    >>> fastml.set_config(threads="auto")
    """
    given = {"threads": threads, "progress": progress}
    changes = {name: value for name, value in given.items() if value is not None}
    for name, value in changes.items():
        _RULES[name].check(value, name, "set_config")
    if scikit_learn:
        import sklearn

        sklearn.set_config(**scikit_learn)
    _settings.get().update(changes)


@contextmanager
def config_context(
    *,
    threads: int | Literal["auto"] | None = None,
    progress: bool | Literal["auto"] | None = None,
    **scikit_learn: Any,
) -> Iterator[None]:
    """Change settings inside a ``with`` block, for the calling thread alone.

    Parameters
    ----------
    threads, progress, **scikit_learn
        As for `set_config`.

    Examples
    --------
    >>> import fastml
    >>> with fastml.config_context(threads=1, progress=False):
    ...     model = fastml.cluster.KMeans(2).fit([[0], [1], [9]])
    """
    import sklearn

    token = _settings.set(dict(_settings.get()))
    try:
        set_config(threads=threads, progress=progress)
        with sklearn.config_context(**scikit_learn):
            yield
    finally:
        _settings.reset(token)
