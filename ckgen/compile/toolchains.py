"""The compilers that ckgen can drive, and their command lines."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ckgen.compile.process import CompilerFailed, run_compiler
from ckgen.errors import Error, quoted
from ckgen.hardware.targets import Target

Commands = list[list[str]]

# In order of preference.
KINDS = {"amdgcn": ("hipcc", "clang", "zig"), "nvptx": ("nvcc", "nvrtc"), "host": ("clang", "g++", "zig")}
HOW_TO_GET = {
    "amdgcn": "Install ROCm, or a recent clang with its lld, or `pip install ziglang`.",
    "nvptx": "Install the toolkit of CUDA 13, or `pip install 'cuda-bindings==13.*' 'nvidia-cuda-nvrtc==13.*'`.",
    "host": "Install g++ 11 or later, or clang, or `pip install ziglang`.",
}
_FIRST_ROCM_WITH_CLANG = {19: "6.4", 20: "7.0"}
_NVRTC_SCRIPT = Path(__file__).with_name("nvrtc.py")
_CLANG_VERSIONS = range(30, 14, -1)
# The variables by which a driver takes more flags, or another compiler behind it.
_SETTINGS = {
    "hipcc": ("HIPCC_COMPILE_FLAGS_APPEND", "HIP_CLANG_PATH", "ROCM_PATH"),
    "nvcc": ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
}


@dataclass(frozen=True)
class Compiler:
    kind: str
    path: Path  # a program, or NVRTC's shared library

    def __str__(self) -> str:
        return f"{self.kind} ({self.path})"

    @property
    def identity(self) -> tuple[object, ...]:
        """Changes when the compiler does, and is found without running it."""
        status = self.path.stat()
        settings = map(os.environ.get, _SETTINGS.get(self.kind, ()))
        return self.kind, str(self.path.resolve()), status.st_size, status.st_mtime_ns, *settings

    @property
    def version(self) -> str:
        """The same wherever and whenever it was installed. For hipcc and zig it is that of the clang within."""
        return _version(self, self.identity)

    @property
    def release(self) -> str:
        return f"{self.kind} {self.version}"

    @property
    def driver(self) -> list[str]:
        """How a command that compiles begins."""
        if self.kind == "nvrtc":
            return [sys.executable, "-P", str(_NVRTC_SCRIPT), str(self.path)]
        return [str(self.path), *["clang"] * (self.kind == "zig")]

    @property
    def environment(self) -> dict[str, str]:
        # Without it hipcc hands over to nvcc, wherever that is installed.
        return {"HIP_PLATFORM": "amd"} if self.kind == "hipcc" else {}

    def device_commands(self, target: Target, source: str, output: str) -> Commands:
        """They run in the source's folder, with the headers in `include`."""
        program, common = str(self.path), ["-std=c++17", "-Iinclude"]
        arch = target.name.replace("sm", "")
        if self.kind == "nvcc":
            gencode = f"-gencode=arch=compute_{arch},code=sm_{arch}"
            return [[program, "-x", "cu", "-cubin", gencode, *common, source, "-o", output]]
        if self.kind == "nvrtc":
            # Without the flag, NVRTC 13.0 and 13.1 take some of the kernels' lambdas for host code.
            return [[*self.driver, source, output, f"-arch=sm_{arch}", "-default-device", *common]]
        flags = [f"--offload-arch={target}", "-O3", *common, *target.family.flags]
        if self.kind == "hipcc":
            return [[program, "--genco", *flags, source, "-o", output]]
        flags = ["-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib", *flags]
        # Runtimes before ROCm 6.3 refuse the version that clang now writes by default.
        flags.append("-mcode-object-version=5")
        if self.kind == "clang":
            return [[program, *flags, source, "-o", output]]
        assemble = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={target}", *target.family.flags, "-c"]
        return [
            [program, "clang", *flags, "-S", source, "-o", f"{output}.s"],
            [program, "clang", *assemble, f"{output}.s", "-o", f"{output}.o"],
            [program, "ld.lld", "-shared", f"{output}.o", "-o", output],
        ]

    def host_commands(self, flags: Sequence[str], source: str, output: str) -> Commands:
        """A shared library of freestanding C++: it takes the few C functions that it needs from its loader."""
        program = str(self.path)
        common = ["-x", "c++", "-std=c++17", "-Iinclude", "-fPIC", "-fno-exceptions", "-fno-rtti"]
        common += ["-fno-strict-aliasing", "-fno-stack-protector", "-fno-threadsafe-statics", *flags]
        common += ["-Wno-parentheses"]  # kernels join conditions by & and | on purpose, to spare branches
        if self.kind == "zig":
            return [
                [program, "clang", *common, "-c", source, "-o", f"{output}.o"],
                [program, "ld.lld", "-shared", "-Bsymbolic", f"{output}.o", "-o", output],
            ]
        unique = ["-fno-gnu-unique"] if self.kind == "g++" else []
        return [[program, *common, *unique, "-shared", "-nostdlib", "-Wl,-Bsymbolic", source, "-o", output]]


@cache
def _version(compiler: Compiler, identity: tuple[object, ...]) -> str:
    printed = ""
    with tempfile.TemporaryDirectory(prefix="ckgen-") as folder, suppress(CompilerFailed):
        printed = run_compiler([*compiler.driver, "--version"], Path(folder), compiler.environment)
    # All the rest of clang's line, since ROCm's releases share a number and differ in what follows it.
    match = re.search(r"(?:clang version |release \S+ V|g\+\+\S* \(.*\) )(\d.*)", printed)
    return match[1].strip() if match else "of unknown version"


def _nvrtc_library() -> Path | None:
    """pip's first: NVIDIA's own search would prefer an older one that PyTorch has loaded."""
    package = find_spec("nvidia")
    for folder in (package and package.submodule_search_locations) or ():
        if (library := Path(folder, "cu13/lib/libnvrtc.so.13")).is_file():
            return library
    with suppress(ImportError, RuntimeError):
        if find_spec("cuda.pathfinder"):
            from cuda.pathfinder import load_nvidia_dynamic_lib

            return Path(load_nvidia_dynamic_lib("nvrtc").abs_path)
    return None


def _programs(kind: str) -> Iterator[str | Path | None]:
    rocm = Path(os.environ.get("ROCM_PATH") or "/opt/rocm")
    if kind == "zig":
        package = find_spec("ziglang")
        yield Path(package.origin).with_name("zig") if package and package.origin else None
    elif kind == "nvrtc":
        yield _nvrtc_library()
    elif kind == "clang":
        yield from (f"clang-{version}" for version in _CLANG_VERSIONS)
        yield from ("clang", rocm / "llvm/bin/clang")
    else:
        yield kind
        yield {
            "hipcc": rocm / "bin/hipcc",
            "nvcc": Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "bin/nvcc",
        }.get(kind)


def installed(kind: str) -> list[Compiler]:
    found: dict[Path, Compiler] = {}
    for program in _programs(kind):
        path = shutil.which(program) if isinstance(program, str) else program
        if path and Path(path).is_file():
            found.setdefault(Path(path).resolve(), Compiler(kind, Path(path).absolute()))
    return list(found.values())


def named(text: str) -> list[Compiler]:
    """By its kind, or by a program whose name tells its kind."""
    kinds = list(dict.fromkeys(kind for group in KINDS.values() for kind in group))
    word = text.lower().replace("ziglang", "zig")
    if word in kinds:
        if found := installed(word):
            return found
        raise Error(f"The compiler {word} is not installed. See `ckgen doctor`, or name none.")
    path = shutil.which(text, os.R_OK if "libnvrtc" in text else os.X_OK)
    kind = next((kind for kind in kinds if kind in Path(text).name.lower()), None)
    if not path or not kind:
        raise Error(f"{quoted(text)} is no compiler that ckgen can run. Use {', '.join(kinds)}, or a path to one.")
    return [Compiler(kind, Path(path).absolute())]


def too_old(compiler: Compiler, target: Target) -> str:
    """The reason and the remedy, if its age explains why it cannot build for the target. Else nothing."""
    major = re.match(r"\d+", compiler.version) if target.is_amd else None
    if not major or int(major[0]) >= target.oldest_clang:
        return ""
    rocm = (f"ROCm {name} or later" for clang, name in _FIRST_ROCM_WITH_CLANG.items() if clang >= target.oldest_clang)
    return (
        f"clang {major[0]} is too old for {target}, which needs clang {target.oldest_clang} or later. "
        f"Use {next(rocm, 'the newest ROCm')}, or `pip install --upgrade ziglang`."
    )


def require_use(name: str | None, isas: Iterable[str]) -> None:
    """Refuses a compiler that was asked for by name, and that would build none of what is wanted."""
    kinds = list(dict.fromkeys(kind for isa in isas for kind in KINDS[isa]))
    if name and named(name)[0].kind not in kinds:
        raise Error(f"The compiler {quoted(name)} builds none of these instances. Use one of: {', '.join(kinds)}.")
