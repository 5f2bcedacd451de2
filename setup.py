"""Compile the kernels: those under ``src_ext/fastml`` once, the rest once per instruction set."""

import contextlib
import gc
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

SOURCES = Path("src_ext")
GENERATED = Path("build", "cython")
PACKAGE = "fastml._kernels"
SHARED_UTILITY = f"{PACKAGE}._cython"

# cpu.pyx asks the CPU for these same features.
INSTRUCTION_SETS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = INSTRUCTION_SETS["avx2"] + [
        f"-mavx512{feature}" for feature in ("f", "bw", "dq", "vl", "vnni")
    ]

# Products are fused only where the source says so, so that every route rounds alike.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
# What sets a module up runs once, so is not worth optimising. Clang ignores the attribute.
FLAGS += ['-DCYTHON_SMALL_CODE=__attribute__((cold,optimize("O0")))', "-Wno-attributes", "-pipe"]
# Apple's Clang refuses -fopenmp, but takes it through its preprocessor if libomp is installed.
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
WINDOWS = platform.system() == "Windows"
if WINDOWS:
    OPENMP_FLAGS = [(["-fopenmp"], ["libomp.lib"])]
# `make sanitize` sets this.
SANITIZE = bool(os.environ.get("FASTML_SANITIZE"))
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g1"]
# Tile sizes and metrics reach inline functions as constants, which inlining folds away.
ALWAYS_INLINE = ("CYTHON_INLINE", "inline __attribute__((always_inline))")
# Cython's own helpers gain nothing by that, and would lengthen the build.
CYTHONS_HELPERS = re.compile(rb"static CYTHON_INLINE (?=[^(\n]*\b__Pyx_)")
PRELUDE = "#include <Python.h>\n#ifdef __SSE2__\n#include <immintrin.h>\n#endif\n"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": False,
    "initializedcheck": SANITIZE,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,  # introspectable functions add a fifth to a small module's compile time
}


def translate():
    """Turn each .pyx into C, once, and return the extensions."""
    modules = [
        Extension(f"{PACKAGE}.{path.stem}", [str(path)]) for path in sorted(SOURCES.rglob("*.pyx"))
    ]
    gc.set_threshold(100_000)  # collections otherwise take a third of Cython's time
    return cythonize(
        [Extension(SHARED_UTILITY, [str(GENERATED / "_cython.c")]), *modules],
        build_dir=str(GENERATED),
        include_path=[str(SOURCES)],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED_UTILITY,
        nthreads=os.cpu_count(),
    )


def builds(module):
    """Yield the extensions that one translated module is compiled into."""
    source = Path(module.sources[0])
    name = module.name.rpartition(".")[2]
    if module.name == SHARED_UTILITY or source.parent.name == "_kernels":
        yield Extension(module.name, [str(source)], extra_compile_args=[*FLAGS, "-O2"])
        return
    for isa, isa_flags in INSTRUCTION_SETS.items():
        # Objects are named after their source, so each build needs its own copy.
        copy = GENERATED / isa / source.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        code = CYTHONS_HELPERS.sub(b"static CYTHON_UNUSED ", source.read_bytes())
        if SANITIZE:
            # After a failed bounds check Cython returns 0, which C will not convert to a vector.
            code = code.replace(b"  __pyx_r = 0;", b"  memset(&__pyx_r, 0, sizeof __pyx_r);")
        copy.write_bytes(code)
        shutil.copystat(source, copy)
        yield Extension(
            f"{PACKAGE}.{isa}.{name}",
            [str(copy)],
            depends=[str(header) for header in sorted(SOURCES.glob("simd/*.h"))],
            include_dirs=[str(SOURCES / "simd")],
            define_macros=[ALWAYS_INLINE],
            extra_compile_args=FLAGS + isa_flags,
        )


def for_compiler(flags):
    return [f"/clang:{flag}" for flag in flags] if WINDOWS else flags


class BuildKernels(build_ext):
    command_name = "build_ext"  # under which setuptools looks up this command's settings

    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self):
        if WINDOWS:
            # The kernels use vector types and builtins that Microsoft's compiler lacks.
            self.compiler.initialize(self.plat_name)
            self.compiler.cc = "clang-cl"
        openmp = self.find_openmp()
        for extension in self.extensions:
            compiling, linking = openmp if extension.name == f"{PACKAGE}.loop" else ([], [])
            sanitizers = SANITIZERS if SANITIZE else []
            flags = extension.extra_compile_args + compiling + sanitizers
            extension.extra_compile_args = for_compiler(flags)
            extension.extra_link_args = linking + sanitizers
            if not WINDOWS and (isa := extension.name.split(".")[-2]) in INSTRUCTION_SETS:
                extension.include_dirs.insert(0, self.precompiled(isa, flags))
        # The longest go first, so that no core is left waiting at the end.
        self.extensions.sort(key=lambda extension: -os.path.getsize(extension.sources[0]))
        super().build_extensions()

    def precompiled(self, isa, flags):
        """A folder with Python.h and the intrinsics ready parsed, which saves 0.3 s a module.

        GCC takes it in place of Python.h if it suits the flags. Other compilers never look at it.
        """
        folder = Path(self.build_temp, "precompiled", isa)
        if not folder.exists():
            folder.mkdir(parents=True)
            (header := folder / "prelude.h").write_text(PRELUDE)
            includes = [f"-I{each}" for each in self.compiler.include_dirs]
            command = [*self.compiler.compiler_so, *includes, *flags, "-DPY_SSIZE_T_CLEAN=", header]
            subprocess.run([*command, "-o", folder / "Python.h.gch"], check=False)
        return str(folder)

    def copy_extensions_to_source(self):
        for isa in INSTRUCTION_SETS:
            Path(*PACKAGE.split("."), isa).mkdir(exist_ok=True)
        super().copy_extensions_to_source()

    def find_openmp(self):
        """The flags that compile and link OpenMP, which are none if nothing does."""
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }")
            for compiling, linking in OPENMP_FLAGS:
                with contextlib.suppress(CompileError, LinkError):
                    flags = for_compiler(compiling)
                    objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags)
                    self.compiler.link_executable(objects, "probe", folder, extra_postargs=linking)
                    return compiling, linking
        self.warn("this compiler has no OpenMP, so fastml will use one thread")
        return [], []


# Where processes are spawned, each of Cython's imports this file.
if __name__ == "__main__":
    GENERATED.mkdir(parents=True, exist_ok=True)
    setup(
        ext_modules=[build for module in translate() for build in builds(module)],
        cmdclass={"build_ext": BuildKernels},
    )
