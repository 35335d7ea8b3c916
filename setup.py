"""Compiles pyx/kernels.pyx once for each dtype and instruction set."""

import os
import re
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

PACKAGE = "flatrank._backends.cpu"
DTYPE_BYTES = {"float32": 4, "float64": 8}
INSTRUCTION_SETS = {"baseline": []}
# A Mac may build for several processors at once, and x86 flags would break the Arm half.
TARGETS = re.findall(r"-arch +(\w+)", os.environ.get("ARCHFLAGS", "")) or [sysconfig.get_platform()]
if all(target.endswith(("x86_64", "amd64")) for target in TARGETS):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq", "-mfma"]

# Never -march=native (wheels travel) or -ffast-math (it flushes subnormals for the whole process).
FLAGS = ["-O3", "-g0", "-fno-wrapv", "-fno-math-errno", "-ffp-contract=fast"]
DIRECTIVES = {"language_level": 3, "cdivision": True, "cpow": True, "auto_pickle": False}
# (compile, link) flags to try in turn; the second pair is for Apple's clang.
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"


def kernels(instruction_set: str, dtype: str) -> Extension:
    return Extension(
        f"{PACKAGE}.{instruction_set}_{dtype}",
        ["pyx/kernels.pyx"],
        include_dirs=["pyx/core", np.get_include()],
        depends=sorted(str(path) for path in Path("pyx").rglob("*.*")),
        define_macros=[
            ("REAL_BYTES", str(DTYPE_BYTES[dtype])),
            ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
            # Register blocks are unrolled only where their function is inlined.
            ("CYTHON_INLINE", "inline __attribute__((always_inline))"),
        ],
        extra_compile_args=FLAGS + INSTRUCTION_SETS[instruction_set],
    )


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        if sys.platform == "win32":  # MSVC lacks GNU C's vector types, so $CC is clang for MinGW
            self.compiler, self.define = "mingw32", "MS_WIN64"
            os.environ.setdefault("CC", "clang")
        super().finalize_options()

    def build_extensions(self) -> None:
        compile_flags, link_flags = self.find_openmp()
        for extension in self.extensions:
            # The module's name is written into the C file, so each needs a folder of its own.
            [translated] = cythonize(
                copy(extension),
                build_dir=str(Path(self.build_temp, extension.name)),
                include_path=["pyx", "pyx/core"],
                compiler_directives=DIRECTIVES,
                force=self.force,
            )
            extension.sources = translated.sources
            extension.extra_compile_args = extension.extra_compile_args + compile_flags
            extension.extra_link_args = link_flags
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self.build_extension, self.extensions))

    def find_openmp(self) -> tuple[list[str], list[str]]:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(OPENMP_PROBE)
            for compile_flags, link_flags in OPENMP_FLAGS:
                try:
                    objects = self.compiler.compile(
                        [str(source)], output_dir=folder, extra_postargs=compile_flags
                    )
                    self.compiler.link_executable(
                        objects, "probe", output_dir=folder, extra_postargs=link_flags
                    )
                except (CompileError, LinkError):
                    continue
                return compile_flags, link_flags
        print("This compiler has no OpenMP: flatrank will run on one thread.", file=sys.stderr)
        return [], []


setup(
    ext_modules=[
        Extension(f"{PACKAGE}.runtime", ["pyx/runtime.pyx"]),
        *(kernels(name, dtype) for name in INSTRUCTION_SETS for dtype in DTYPE_BYTES),
    ],
    cmdclass={"build_ext": BuildKernels},
)
