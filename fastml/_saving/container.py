"""The file: a preamble, JSON, the arrays' bytes end to end, and a CRC-32 of all of those.

Nothing is compressed, so the arrays of a file take no more memory than its size.
"""

import contextlib
import errno
import json
import math
import os
import re
import secrets
import shutil
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastml._core import state
from fastml._core.inputs.arrays import Array
from fastml._core.runtime.memory import require_memory

_MAGIC = b"\x89fastml\n"
# The magic, the format's version, and the lengths of the JSON and of the whole file.
_PREAMBLE = struct.Struct("<8sIQQ")
_CHECKSUM = struct.Struct("<I")
_DTYPE = re.compile(
    r"\|(b1|[iu]1|S[1-9]\d*)|<([iuf][248]|c8|c16|U[1-9]\d*|[mM]8(\[[A-Za-z]{1,2}\])?)"
)
# A piece is summed while it is still in the cache, and Ctrl-C is seen between pieces.
_PIECE = 1 << 20


def can_hold(dtype: np.dtype) -> bool:
    return bool(_DTYPE.fullmatch(dtype.str.replace(">", "<")))


def dtype_named(name: str) -> np.dtype:
    if not _DTYPE.fullmatch(name):
        raise ValueError(f"{name!r} is not a dtype that a file may hold.")
    return np.dtype(name)


def _pieces(array: Array) -> Iterator[Any]:
    """Views of the bytes of a contiguous array."""
    flat = array.ravel("K").view(np.uint8)
    return (flat[start : start + _PIECE] for start in range(0, len(flat), _PIECE))


def _order(array: Array) -> Any:
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def _unsummed(document: dict[str, Any], arrays: list[Array]) -> Iterator[Any]:
    layouts: list[Any] = [
        [each.dtype.newbyteorder("<").str, each.shape, _order(each)] for each in arrays
    ]
    text = json.dumps(document | {"arrays": layouts}, separators=(",", ":"), allow_nan=False)
    size = _PREAMBLE.size + len(text) + sum(each.nbytes for each in arrays) + _CHECKSUM.size
    yield _PREAMBLE.pack(_MAGIC, state.STATE_VERSION, len(text), size) + text.encode()
    for array, (dtype, _, order) in zip(arrays, layouts, strict=True):
        yield from _pieces(np.asarray(array, dtype, order))


def contents(document: dict[str, Any], arrays: list[Array]) -> Iterator[Any]:
    """The file's bytes, a piece at a time."""
    checksum = 0
    for piece in _unsummed(document, arrays):
        checksum = zlib.crc32(piece, checksum)
        yield piece
    yield _CHECKSUM.pack(checksum)


def _copy_access(old: Path, new: Path) -> None:
    """Whoever could read the old file can read the new, as far as this user may arrange."""
    if sys.platform != "win32":
        for owner, group in (-1, old.stat().st_gid), (old.stat().st_uid, -1):
            with contextlib.suppress(OSError):
                os.chown(new, owner, group)
    with contextlib.suppress(OSError):  # Some mounted stores have no modes.
        shutil.copymode(old, new)


def write(path: Any, document: dict[str, Any], arrays: list[Array]) -> None:
    """Write beside `path`, and only then take its place."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent}. Make it first.")
    if target.exists() and not os.access(target, os.W_OK):
        # A rename would take no notice.
        raise PermissionError(errno.EACCES, "The file is write-protected", os.fspath(path))
    draft = target.with_name(f".fastml-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_access(target, draft)
            file.writelines(contents(document, arrays))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        # On a read-only disk, even removing what is not there is an error.
        with contextlib.suppress(OSError):
            draft.unlink()


def read(path: Any) -> tuple[dict[str, Any], list[Array], int]:
    """The document, the arrays and the format's version."""
    with Path(path).open("rb") as file:
        preamble, size = file.read(_PREAMBLE.size), os.fstat(file.fileno()).st_size
        if not _MAGIC.startswith(preamble[: len(_MAGIC)]):
            raise ValueError(
                f"{path} is not a file that fastml.save wrote. Open a pickle with pickle or "
                "joblib. Other libraries' files cannot be read."
            )
        if len(preamble) < _PREAMBLE.size:
            raise ValueError(f"{path} is cut short: it has only {size} bytes. Copy it again.")
        _, version, text_size, whole_size = _PREAMBLE.unpack(preamble)
        state.refuse_newer(version, str(path))
        if size < whole_size:
            raise ValueError(
                f"{path} is cut short: it has {size:,} of {whole_size:,} bytes. Copy it again."
            )
        require_memory(size, f"The model in {path}", "Load it on a larger machine.")
        try:
            if version < 1 or size != whole_size or text_size > size:
                raise ValueError("Its preamble is wrong.")
            return *_read_body(file, preamble, text_size, size), version
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise ValueError(f"{path} is damaged. Copy or save it again. {error}") from error


def _read_body(
    file: BinaryIO, preamble: bytes, text_size: int, size: int
) -> tuple[dict[str, Any], list[Array]]:
    text = file.read(text_size)
    document, checksum = json.loads(text.decode("ascii")), zlib.crc32(text, zlib.crc32(preamble))
    left, arrays = size - file.tell() - _CHECKSUM.size, []
    for name, shape, order in document["arrays"]:
        dtype = dtype_named(name)
        if len(shape) > 32 or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError("An array's shape is not a shape.")
        if (left := left - math.prod(shape) * dtype.itemsize) < 0:
            raise ValueError("Its arrays are larger than it is.")
        arrays.append(np.empty(shape, dtype, order))
        for piece in _pieces(arrays[-1]):
            file.readinto(piece)  # type: ignore[attr-defined]
            checksum = zlib.crc32(piece, checksum)
    if left or file.read() != _CHECKSUM.pack(checksum):
        raise ValueError("Its checksum does not match its contents.")
    return document, list(map(_native, arrays))


def _native(array: Array) -> Array:
    """NumPy takes it on trust that a bool is 0 or 1, and that a character is in Unicode."""
    if limits := {"b": ("u1", 1), "U": ("<u4", sys.maxunicode)}.get(array.dtype.kind):
        unit, most = limits
        if array.ravel("K").view(unit).max(initial=0) > most:
            raise ValueError(f"An array holds bytes that are no {array.dtype}.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
