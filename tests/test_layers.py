"""C++ includes run one way, as `lint-imports` holds Python's imports."""

import re

import pytest

from ckgen.files import CSRC, TEMPLATES

# Each folder, with those whose headers it may include besides its own. <angle brackets> name the arch folder.
KERNEL = ["abi", "arch", "tile"]
ALLOWED = {
    "abi": [],
    "arch": ["abi"],
    "tile": ["abi", "arch"],
    "gemm/scheduler": KERNEL,
    "gemm/operand": [*KERNEL, "gemm/scheduler"],
    "gemm/epilogue": [*KERNEL, "gemm/scheduler"],
    "gemm/mainloop": [*KERNEL, "gemm/scheduler", "gemm/operand"],
    "gemm/kernel": [*KERNEL, "gemm/scheduler", "gemm/operand", "gemm/epilogue", "gemm/mainloop"],
    "trsm": [*KERNEL, "gemm/mainloop"],
    "quantize": KERNEL,
    "support": ["abi"],
    "emulator": ["abi", "arch", "support"],
    "planner": ["abi", "support"],
    "log": ["abi", "support", "planner"],
    "library": ["abi", "support", "planner", "log"],
}
SOURCES = {
    path.relative_to(root).as_posix(): path.read_text(encoding="utf-8")
    for root in (TEMPLATES, CSRC)
    for path in root.rglob("*")
    if path.suffix in (".h", ".cpp")
}


def layer_of(name):
    [layer] = (each for each in ALLOWED if name.startswith(f"{each}/"))
    return layer


@pytest.mark.parametrize("layer", ALLOWED)
def test_includes_run_one_way(layer):
    sources = {name: text for name, text in SOURCES.items() if layer_of(name) == layer}
    assert sources
    for name, text in sources.items():
        for bracket, included in re.findall(r'^#include (["<])(.+)[">]', text, re.MULTILINE):
            if bracket == '"' or f"arch/emu/{included}" in SOURCES:
                used = layer_of(included) if bracket == '"' else "arch"
                assert used in (layer, *ALLOWED[layer]), f"{name} includes {included}"


def test_only_schedulers_read_the_size_of_the_problem():
    readers = {name for name, text in SOURCES.items() if re.search(r"\b(args|gemm)\.[mnk]\b", text)}
    assert {layer_of(name) for name in readers if name.startswith("gemm/")} == {"gemm/scheduler"}


def test_kernel_code_has_no_conditional_compilation():
    names = [name for name in SOURCES if name.startswith(("tile/", "gemm/", "trsm/", "quantize/"))]
    assert names and not [name for name in names if re.search(r"^#\s*if", SOURCES[name], re.MULTILINE)]
