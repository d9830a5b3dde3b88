"""The files of an import, and their limits."""

from collections.abc import Iterable
from pathlib import Path

from ckgen.errors import Error

MAX_FILE_BYTES = 2 * 2**20
MAX_TOTAL_BYTES = 32 * 2**20
_SOURCE_SUFFIXES = (".cpp", ".cc", ".hip", ".hpp", ".h", ".inc")


def _unreadable(path: Path, error: OSError) -> Error:
    return Error(f"{path}: cannot read it: {error.strerror}. Name CK's tables, a folder of them, or a JSON file.")


def _too_large(path: Path) -> Error:
    return Error(f"{path}:1: larger than {MAX_FILE_BYTES // 2**20} MiB. Split it into several files.")


def too_many(path: Path) -> Error:
    return Error(f"{path}: with this one the files hold more than {MAX_TOTAL_BYTES // 2**20} MiB. Import fewer.")


def _sources_in(folder: Path) -> list[Path]:
    # Hidden files are editors' stale copies, and macOS's metadata.
    visible = (file for file in folder.rglob("*") if all(part[0] != "." for part in file.relative_to(folder).parts))
    found = sorted(file for file in visible if file.suffix.lower() in _SOURCE_SUFFIXES)
    if not found:
        raise Error(f"{folder}: this folder holds no C++ file. Name a folder of CK's tables, or the JSON file itself.")
    return found


def files_of(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for its C++ files. The sizes are checked before anything is read."""
    files: dict[Path, Path] = {}
    total = 0
    for path in paths:
        try:
            for file in _sources_in(path) if path.is_dir() else [path]:
                if (size := file.stat().st_size) > MAX_FILE_BYTES:
                    raise _too_large(file)
                if (total := total + size) > MAX_TOTAL_BYTES:
                    raise too_many(file)
                files.setdefault(file.resolve(), file)
        except OSError as error:
            raise _unreadable(Path(error.filename or path), error) from None
    return list(files.values())


def text_of(path: Path) -> str:
    try:
        # A comment in another encoding is no reason to stop.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(text) > MAX_FILE_BYTES:
        raise _too_large(path)
    if "\0" in text:
        raise Error(f"{path}:1: this is not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\N{NO-BREAK SPACE}", " ")
