"""Links an export, and writes its folder."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from ckgen.compile.build import host_compiler
from ckgen.compile.process import run_compiler
from ckgen.compile.render import headers_of, write_headers
from ckgen.compile.toolchains import Compiler
from ckgen.export.selection import Selection
from ckgen.export.source import IMAGE_SUFFIX, library_source
from ckgen.files import CSRC, TEMPLATES, write_whole, writing_to

LIBRARY = "lib/libckgen.so"
HEADER = "include/ckgen.h"
HOST_FLAGS = ("-O2", "-ffreestanding", "-fbuiltin", "-fvisibility=hidden")
_COPIED = (HEADER, "lib/cmake/ckgen/ckgenConfig.cmake", "lib/pkgconfig/ckgen.pc")


def _flags(compiler: Compiler) -> list[str]:
    # zig's clang does not find its own stddef.h.
    headers = ["-isystem", str(compiler.path.parent / "lib" / "include")] if compiler.kind == "zig" else []
    return [*HOST_FLAGS, *headers]


def _linked(selection: Selection, binaries: Iterable[bytes], compiler: Compiler) -> bytes:
    with writing_to(Path(tempfile.gettempdir()), "set TMPDIR"), tempfile.TemporaryDirectory(prefix="ckgen-") as name:
        folder, source = Path(name), library_source(selection)
        for instance, binary in zip(selection.instances, binaries, strict=True):
            (folder / f"{instance.name}{IMAGE_SUFFIX}").write_bytes(binary)
        (folder / "library.cpp").write_text(source, encoding="utf-8")
        write_headers(folder / "include", headers_of(source, (CSRC, TEMPLATES)))
        for command in compiler.host_commands(_flags(compiler), "library.cpp", "libckgen.so"):
            run_compiler(command, folder, compiler.environment)
        return (folder / "libckgen.so").read_bytes()


def write_library(out: Path, selection: Selection, binaries: Iterable[bytes]) -> None:
    """`binaries` are those of the selection's instances. No file in `out` changes until the library is linked."""
    compiler = host_compiler()
    with writing_to(out):
        # A folder that cannot be written is found before the long build.
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    files = {LIBRARY: _linked(selection, binaries, compiler)}
    files |= {path: (CSRC / "library" / Path(path).name).read_bytes() for path in _COPIED}
    with writing_to(out):
        for path, data in files.items():
            write_whole(out / path, data)
