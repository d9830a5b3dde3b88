"""The C++ around the rows, and input that is bad."""

import random

import pytest

from ckgen.importer import files, sources
from tests.importer.tables import TILE, imported, multiple_d, run_import, survives, table, universal
from tests.support import ROOT, ckgen_command, mutated

EXAMPLE = (ROOT / "examples/ck/table.cpp").read_text()
OF_T = universal(types="T, T, T, F32")


def inputs(found):
    return sorted(each.types.input.name for each in found.instances)


@pytest.mark.parametrize(
    ("text", "types"),
    [
        (f"using U = ck::bhalf_t; using T = U; {table(OF_T)}", ["bf16"]),
        (f"typedef ck::bhalf_t T; {table(OF_T)}", ["bf16"]),
        (f"using F16 = ck::bhalf_t; {table(universal())}", ["bf16"]),
        (f"using T = BF16; namespace a {{ using T = F16; }} void f() {{ using T = F16; }} {table(OF_T)}", ["bf16"]),
        (f"namespace a::b {{ using U = BF16; }} namespace a {{ using T = b::U; {table(OF_T)} }}", ["bf16"]),
        (f"#if 0\nusing T = F16;\n#else\nusing T = BF16;\n#endif\n{table(OF_T)}", ["bf16"]),
        (f"#if 1 // on\nusing T = BF16;\n#elif X\nusing T = F16;\n#endif\n{table(OF_T)}", ["bf16"]),
        (f"constexpr int M = 96; {table(universal(TILE.replace('96', 'M')))}", ["f16"]),
        (f"template <class T> {table(OF_T)} void f() {{ add(x, Table<F16>{{}}, Table<BF16>{{}}); }}", ["bf16", "f16"]),
        (f"template <class T = BF16> {table(OF_T)} template <int N> using Two = Table<>; Two<1> x;", ["bf16"]),
        (f"using T = BF16; using X = tuple<\n#if A\n{OF_T}\n#else\n{universal()}\n#endif\n>;", ["bf16", "f16"]),
        (f'/* {OF_T} */ // {OF_T}\nauto s = "/*"; if (a < b) c = 1;\n{universal()},', ["f16"]),
        (table(universal().replace(", ", ", // one a line\n")), ["f16"]),
    ],
    ids=range(13),
)
def test_names_mean_what_they_do_to_a_compiler(tmp_path, text, types):
    found = imported(tmp_path, text)
    assert inputs(found) == types and {row["outcome"] for row in found.rows} == {"taken"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"#ifdef X\nusing T = F16;\n#else\nusing T = BF16;\n#endif\n{table(OF_T)}", "'T' has two definitions"),
        (f"template <class T> {table(OF_T)}", "Add the file that uses the table"),
        (f"struct Add {{ int x; }}; {table(multiple_d('Add', 'F16'))}", "a type of this file's own"),
        (table(universal(TILE.replace("96", "\n#if X\n96\n#endif\n"))), "an #if stands among its arguments"),
        (f"#define ROW(T) {OF_T}\nROW(F16)", "macros are not expanded"),
    ],
    ids=range(5),
)
def test_what_only_a_build_can_know_is_not_guessed(tmp_path, text, words):
    result = run_import(tmp_path, text)
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr


def test_a_folder_gives_each_row_of_a_shared_header_once(tmp_path):
    (header := tmp_path / "library/include/ck/library/rows.hpp").parent.mkdir(parents=True)
    header.write_text(f'#include "rows.hpp"\ntemplate <class T, int Padding> {table(OF_T)}')
    (folder := tmp_path / "library/src").mkdir()
    for padding in range(3):
        (folder / f"{padding}.cpp").write_text(f'#include "ck/library/rows.hpp"\nTable<F16, {padding}> x;')
    (folder / "._0.cpp").write_bytes(b"\0\5")
    assert ckgen_command("import", folder, "-t", "gfx942").stderr.startswith("Imported 1 of 1 row ")


@pytest.mark.parametrize(
    "variant",
    [
        EXAMPLE.replace("\n", "\r\n").encode(),
        EXAMPLE.replace("\n", "\r").encode(),
        EXAMPLE.encode("utf-8-sig"),
        EXAMPLE.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        EXAMPLE.replace("small", "größere").encode("latin-1"),
    ],
    ids=["crlf", "cr", "bom", "no-break spaces", "latin-1"],
)
def test_how_a_file_was_saved_does_not_matter(tmp_path, variant):
    clean, other = run_import(tmp_path, EXAMPLE), run_import(tmp_path, variant)
    assert (other.returncode, other.stdout, other.stderr) == (0, clean.stdout, clean.stderr)


def doubling(levels):
    steps = (f"template <class T> using A{i + 1} = P<A{i}<T>, A{i}<T>>;\n" for i in range(levels))
    return "template <class T> using A0 = P<T>;\n" + "".join(steps)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "table.cpp: found no row"),
        (table(universal())[:-40], "table.cpp:2: the arguments of 'DeviceGemm_Xdl_CShuffleV3' have no end"),
        ("\n/* " + table(universal()), "table.cpp:2: this comment has no end"),
        (EXAMPLE.encode("utf-16"), "table.cpp:1: this is not UTF-8"),
        ("a<" * 100, "table.cpp:1: nested more than 64 deep"),
        ("namespace a {" * 100, "table.cpp:1: nested more than 64 deep"),
        ("".join(f"using A{i + 1} = P<A{i}>;" for i in range(100)), "table.cpp:1: nested more than 64 deep"),
        ("".join(f"using A{i + 1} = A{i} const;" for i in range(100)), "table.cpp:1: nested more than 64 deep"),
        (" " * (files.MAX_FILE_BYTES + 1), "table.cpp:1: larger than 2 MiB"),
        (doubling(40), "the templates expand to more than"),
        (f"template <class T> {table(OF_T)}" + "Table<F16> x;" * 20, "more than 10 rows"),
    ],
    ids=range(11),
)
def test_bad_input_is_one_line_and_no_spec(tmp_path, monkeypatch, text, words):
    monkeypatch.setattr(sources, "MAX_EXPANSION", 5000)
    monkeypatch.setattr(sources, "MAX_ROWS", 10)
    result = run_import(tmp_path, text)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1) and words in result.stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["absent.cpp"], "absent.cpp: cannot read it"),
        (["--target", "gfx950"], "one at a time"),
        (["--dtype", "f16"], "are for tile_engine's JSON"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, options, words):
    result = run_import(tmp_path, EXAMPLE, *options)
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr


def test_no_text_of_a_file_reaches_the_spec(tmp_path):
    text = EXAMPLE.replace("Tiles", "op_trsm").replace("ck::f8_t", '"\\n---\x1b[2J"')
    result = run_import(tmp_path, text, name="a\n---\nop: trsm.cpp")
    assert result.stdout == run_import(tmp_path, EXAMPLE).stdout and "\x1b" not in result.stderr


def test_a_damaged_table_gives_a_spec_that_loads_or_an_error(tmp_path):
    generator = random.Random(0)
    pieces = [*"<>(){},;=#\\\n\"'0", "::", "/*", "//", "#if 0\n", "#else\n", "#endif\n", "template <", "using ", "..."]
    pieces += ["namespace ", "typedef ", "struct ", "9" * 5000, "٣", '#include "', "Tiles<", "template <> "]
    outcomes = {survives(tmp_path / "table.cpp", mutated(EXAMPLE, generator, pieces)) for _ in range(150)}
    assert outcomes == {False, True}
