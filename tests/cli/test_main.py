"""What holds for every command."""

import os
import re
import subprocess
from pathlib import Path

from tests.support import CKGEN, ROOT, ckgen_command, environment, run_program, write_spec


def schema_into(output):
    return subprocess.run([*CKGEN, "schema"], stdout=output, stderr=subprocess.PIPE, text=True, env=environment())


def test_a_full_disk_under_standard_output_is_one_line():
    with Path("/dev/full").open("w") as full:
        run = schema_into(full)
    assert run.returncode == 1
    assert run.stderr == "Cannot write to standard output: No space left on device. Make room, or write elsewhere.\n"


def test_a_reader_that_has_left_is_no_cause_for_a_message():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        assert schema_into(pipe).stderr == ""


def test_what_the_terminal_cannot_show_is_escaped(tmp_path):
    run = run_program([*CKGEN, "cache"], tmp_path, CKGEN_CACHE=tmp_path / "größe", PYTHONIOENCODING="ascii")
    assert run.returncode == 0 and "gr\\xf6\\xdfe" in run.stdout


def test_the_list_of_commands_cuts_no_sentence_short():
    assert "..." not in ckgen_command("-h").stdout.partition("Commands:")[2]


def test_another_commands_input_in_place_of_a_spec_names_that_command(tmp_path):
    (log := tmp_path / "calls.log").write_text("./rocblas-bench -f gemm -m 8 -n 8 -k 8\n")
    for file, command in (ROOT / "examples/ck/table.cpp", "`ckgen import`"), (log, "`ckgen tune`"):
        run = ckgen_command("list", file)
        assert run.returncode == 2 and command in run.stderr
    assert ckgen_command("list", write_spec(tmp_path, "spec.log")).returncode == 0


def test_short_help_and_the_version_are_there():
    assert "Commands:" in ckgen_command("-h").stdout and "--target" in ckgen_command("list", "-h").stdout
    assert re.fullmatch(r"ckgen \d+\.\d+\S*\n", ckgen_command("--version").stdout)
