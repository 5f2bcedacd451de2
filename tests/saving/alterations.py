"""Alter our own saved files, one array or value at a time, then load and use each.

``python tests/saving/alterations.py FOLDER SEED [NAME...]`` tries one alteration of each array and
number, chosen by SEED. If that is "all" it tries every alteration, of lists and references too. It
prints each outcome that is neither a result nor a clear error. FOLDER/case names the case in hand,
should the process die in it.
"""

import faulthandler
import sys
import warnings
from pathlib import Path

import numpy as np
from specimens import CUSTOM_OBJECTS, SPECIMENS, make

import fastml
from fastml._core.runtime import memory
from fastml._saving import container

CLEAR = (ValueError, MemoryError, FloatingPointError, OverflowError)
PATIENCE = 100  # seconds, for a specimen whose cases take milliseconds each


def _with_one(array, value, rng):
    changed = array.copy()
    changed.flat[rng.integers(array.size)] = value
    return changed


def altered_arrays(array, rng):
    """Other shapes, dtypes and layouts, and other values."""
    found = {"raised": array[None], "emptied": np.zeros(0, array.dtype)}
    if array.ndim:
        found |= {"shortened": array[:-1], "doubled": np.concatenate([array, array])}
        found["reversed"] = array[::-1]
    if array.ndim > 1:
        found |= {"narrowed": array[..., :-1], "transposed": array.T, "flat": array.ravel()}
        found["Fortran"] = np.asfortranarray(array)
    if array.dtype.kind in "fiub":
        found |= {f"as {dtype}": array.astype(dtype) for dtype in ("i1", "u8", "f2", "f4", "U3")}
        found["zeros"] = np.zeros_like(array)
    if array.size and array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        values = 0, array.max() + 1, limits.max, limits.min, max(limits.min, -1), limits.max // 4
        found |= {f"one is {value}": _with_one(array, value, rng) for value in values}
    if array.size and array.dtype.kind == "f":
        values = np.nan, np.inf, -np.inf, np.finfo(array.dtype).max, -1
        found |= {f"one is {value}": _with_one(array, value, rng) for value in values}
        found["all NaN"] = np.full_like(array, np.nan)
    return found


def altered_values(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [-1, 0, value - 1, value + 1, value + 1000, 1 << 40, 1 << 64, 0.5]
    if isinstance(value, float):
        return [-1.0, 0.0, 1e308, 1e-320, {"float": "nan"}, {"float": "inf"}]
    if isinstance(value, list) and value:
        return [value[:-1], value + value[-1:], []]
    return []


def places(node, path=()):
    """Each value in a document, as its container, its key there, and its path."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key, (*path, key)
        if isinstance(value, (dict, list)):
            yield from places(value, (*path, key))


def cases(document, arrays, thorough, rng):
    """Alter in place, yield the case's name and whether it alters a parameter, and undo it."""

    def choose(options):
        return options if thorough or not options else [options[rng.integers(len(options))]]

    for place, array in enumerate(arrays):
        for how, arrays[place] in choose(list(altered_arrays(array, rng).items())):
            yield f"array {place} {array.dtype}{array.shape} {how}", False
        arrays[place] = array
    for entry in document["objects"]:
        owner = entry.get("class") or entry["custom"]
        for holder, key, path in list(places(entry["state"])):
            value, name = holder[key], path[0]
            if not thorough and (key in ("array", "object") or isinstance(value, (list, bool))):
                continue
            if "custom" in entry and key == "object" and not name.startswith("_"):
                continue  # What a user's layer does with its own attributes is up to it.
            parameter = "nn." not in owner and not (name.startswith("_") or name.endswith("_"))
            for holder[key] in choose(altered_values(value)):
                yield f"{owner} {path} = {str(holder[key])[:40]}", parameter
            holder[key] = value


def try_specimen(name, folder, thorough, rng):
    """Return the count of cases, and of those that the load refused."""
    specimen, path, counts = SPECIMENS[name], folder / "altered.fastml", np.zeros(2, int)
    fastml.save(make(name), path)
    document, arrays, _ = container.read(path)
    faulthandler.dump_traceback_later(PATIENCE, exit=True)
    with (folder / "case").open("w") as note:
        for case, parameter in cases(document, arrays, thorough, rng):
            note.seek(0)
            print(f"{name}: {case:200}", file=note, flush=True)
            # With a right checksum, which would otherwise stop every case.
            path.write_bytes(b"".join(container.contents(document, arrays)))
            counts += 1
            try:
                model = fastml.load(path, CUSTOM_OBJECTS)
                counts[1] -= 1
                specimen.answers(model)
                if not parameter:  # which may rightly ask for a very long fit
                    specimen.exercise(model)
            except CLEAR:
                pass
            except Exception as error:
                print(f"unclear: {name}: {case}: {error!r:.150}", flush=True)
    return counts


def main(folder, seed, *names):
    warnings.simplefilter("ignore")
    faulthandler.enable()
    memory.available_memory = lambda: 1 << 26
    rng = np.random.default_rng(0 if (thorough := seed == "all") else int(seed))
    totals = sum(try_specimen(name, Path(folder), thorough, rng) for name in names or SPECIMENS)
    print(*totals)


if __name__ == "__main__":
    main(*sys.argv[1:])
