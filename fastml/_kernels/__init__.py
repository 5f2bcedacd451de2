"""The compiled kernels, built from ``src_ext``.

Vector kernels are built once per instruction set, each build in a folder of its own. Putting the
chosen folder on this package's path makes ``from fastml._kernels import tree`` load that build.
"""

import os

from fastml._kernels.cpu import instruction_sets

SUPPORTED = instruction_sets()
ISA = os.environ.get("FASTML_ISA") or SUPPORTED[-1]
if ISA not in SUPPORTED:
    raise ImportError(
        f"FASTML_ISA={ISA!r} is not a build that this CPU can run. "
        f"Unset it, or set it to one of: {', '.join(SUPPORTED)}."
    )
__path__.append(os.path.join(__path__[0], ISA))
