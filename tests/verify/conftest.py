import pytest

from ckgen.compile import build
from ckgen.runtime.registry import open_device


@pytest.fixture
def mutate_header(monkeypatch):
    """Replaces text in one header, for whatever this test builds."""

    def install(name, old, new):
        def mutated(source, folders, headers_of=build.headers_of):
            headers = headers_of(source, folders)
            for path in (path for path in headers if f"/{path}".endswith(f"/{name}")):
                assert headers[path].count(old) == 1, "the mutation no longer fits the source"
                headers[path] = headers[path].replace(old, new)
            return headers

        monkeypatch.setattr(build, "headers_of", mutated)
        # What is loaded now must not serve a later test, nor the other way round.
        for device in ("emu:gfx90a", "emu:gfx942", "emu:gfx950", "emu:gfx1100", "emu:sm90a"):
            monkeypatch.setattr(open_device(device), "_functions", {})

    return install
