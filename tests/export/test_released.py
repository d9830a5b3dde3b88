"""Callers of release 0.1.0's C library. They are here, and not in tests/released, to share the export."""

import re

from tests.export.test_examples import output_of
from tests.support import ROOT

HEADER, PROGRAM = (ROOT / "tests" / "released" / name for name in ("ckgen-0.1.0.h", "program.c"))
DECLARED = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
PROTOTYPES = dict(each[::-1] for each in re.findall(r"^(\w[\w* ]* (ckgen_\w+)\([^;]*;)", DECLARED, re.MULTILINE))
STRICT = "-pedantic", "-Wall", "-Wextra", "-Werror"


def test_a_program_built_against_the_released_header_runs(amd_export, stand_in, tmp_path):
    assert set(re.findall(r"ckgen_\w+", PROGRAM.read_text())) >= PROTOTYPES.keys()
    library = amd_export.folder / "lib"
    libraries = f"-L{library}", "-lckgen", f"-Wl,-rpath,{library}", stand_in.library
    output_of("cc", "-std=c99", *STRICT, PROGRAM, *libraries, "-o", tmp_path / "program")
    assert output_of(tmp_path / "program", environment=stand_in.environment()) == "ckgen_status_invalid_handle\n"


def test_todays_header_has_each_prototype_type_and_number(amd_export, tmp_path):
    numbers = re.findall(r"(ckgen_\w+) = (\d+)", DECLARED)
    assert (len(PROTOTYPES), len(numbers)) == (22, 41)
    # C refuses a second declaration that differs from the first.
    lines = ["#include <ckgen.h>", *(f'_Static_assert(sizeof &{name}, "");' for name in PROTOTYPES)]
    lines += [*PROTOTYPES.values(), *re.findall(r"^typedef [\w* ]+;", DECLARED, re.MULTILINE)]
    lines += [f'_Static_assert({name} == {number}, "");' for name, number in numbers]
    (tmp_path / "both.c").write_text("\n".join([*lines, ""]))
    output_of("cc", "-std=c11", *STRICT, "-fsyntax-only", f"-I{amd_export.folder / 'include'}", tmp_path / "both.c")
