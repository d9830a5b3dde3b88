"""Which compiler is chosen, and that each real one builds."""

import json
import math
import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from ckgen.compile import toolchains
from ckgen.compile.build import build_for_gpu, device_compiler
from ckgen.errors import BuildError
from ckgen.hardware.targets import TARGETS
from ckgen.spec.catalogue import load_catalogue
from tests.compile.stand_in import StandIn
from tests.hardware.sampling import LEADERS
from tests.support import CKGEN, ckgen_command, require_compiler, run_program, write_spec

AMD = [target.name for target in LEADERS if target.is_amd]
ONLY_GFX90A = 'case "$*" in *gfx90a*) ;; *) echo "error: unknown processor"; exit 1;; esac'
ELF_MACHINES = {"amdgcn": 224, "nvptx": 190}


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A machine with no compiler but those that a test puts in this folder."""
    for name in ("PATH", "ROCM_PATH", "CUDA_HOME", "CKGEN_CACHE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("CKGEN_COMPILER", raising=False)
    monkeypatch.setattr(toolchains, "find_spec", lambda name: None)
    return tmp_path


def chosen(target, name=None, **options):
    return device_compiler(TARGETS[target], name, **options).path.name


def test_hipcc_comes_first_where_it_can_and_then_the_newest_clang(bare):
    StandIn(bare, "hipcc", probe=f'[ "$HIP_PLATFORM" = amd ] || exit 1; {ONLY_GFX90A}')
    for name in ("clang", "clang-19", "clang-22"):
        StandIn(bare, name)
    assert (chosen("gfx90a"), chosen("gfx942")) == ("hipcc", "clang-22")


def test_zig_and_nvrtc_come_last(bare, monkeypatch):
    monkeypatch.setattr(toolchains, "_programs", lambda kind: [bare / kind])
    StandIn(bare, "clang", probe=ONLY_GFX90A)
    for name in ("zig", "nvcc", "nvrtc"):
        StandIn(bare, name)
    assert [chosen(target) for target in ("gfx90a", "gfx942", "sm90a")] == ["clang", "zig", "nvcc"]


def test_a_named_compiler_is_used_for_its_vendor_and_never_replaced(bare, monkeypatch):
    for name in ("hipcc", "nvcc"):
        StandIn(bare, name)
    old = StandIn(bare, "clang-15", probe=ONLY_GFX90A)
    assert (chosen("gfx90a", "clang"), chosen("sm90a", "clang")) == ("clang-15", "nvcc")
    monkeypatch.setenv("CKGEN_COMPILER", str(old.path))
    with pytest.raises(BuildError, match=r"(?s)cannot build gfx942.*unknown processor"):
        chosen("gfx942")


def test_a_compiler_that_is_too_old_is_refused_by_name_with_the_remedy(bare):
    old = StandIn(bare, "hipcc", probe=ONLY_GFX90A, version="19.0.0git")
    for named in ([], ["--compiler", old.path]):
        run = ckgen_command("build", write_spec(bare, target="gfx950"), "--out", bare / "out", *named)
        assert run.returncode == 1 and f"hipcc ({old.path}): clang 19 is too old for gfx950" in run.stderr
        assert "needs clang 20 or later. Use ROCm 7.0 or later" in run.stderr


def test_an_old_compiler_that_can_do_the_work_comes_last(bare):
    StandIn(bare, "hipcc", probe="grep -q __clang_major__ kernel.hip && exit 1")
    assert chosen("gfx1100") == "hipcc"
    StandIn(bare, "clang")
    assert (chosen("gfx1100"), chosen("gfx1100", "hipcc")) == ("clang", "hipcc")


def test_a_clang_that_knows_a_target_and_not_its_instructions_is_refused():
    require_compiler("zig")
    ahead_of_its_time = replace(TARGETS["gfx942"], matrix_instructions=TARGETS["gfx950"].matrix_instructions)
    with pytest.raises(BuildError, match="it lacks __builtin_amdgcn_mfma_f32_16x16x32_f16"):
        device_compiler(ahead_of_its_time, "zig")


def test_a_compiler_that_has_been_mended_gets_another_chance(bare):
    needs = '[ -e "$0.linker" ] || exit 1'
    hipcc, clang = StandIn(bare, "hipcc", probe=needs), StandIn(bare, "clang", probe=needs)
    with pytest.raises(BuildError):
        chosen("gfx942")
    Path(f"{clang.path}.linker").touch()
    assert chosen("gfx942") == "clang"
    Path(f"{hipcc.path}.linker").touch()
    ckgen_command("doctor")
    assert chosen("gfx942") == "hipcc"


def test_with_no_compiler_the_message_says_what_to_install(bare):
    run = ckgen_command("build", write_spec(bare), "--out", bare / "out")
    assert run.returncode == 1 and "pip install ziglang" in run.stderr and not (bare / "out").exists()
    doctor = ckgen_command("doctor", "--json")
    findings = json.loads(doctor.stdout)["compilers"]
    assert doctor.returncode == 0 and len(findings) == len(TARGETS) + 1
    emulator = json.loads(doctor.stdout)["devices"][-1]
    assert all(not each["found"] and "pip install" in each["detail"] for each in [*findings, emulator])


@pytest.mark.parametrize(
    ("name", "message"), [("hipcc", "not installed"), ("tcc", "is no compiler"), ("nvcc", "builds none of these")]
)
def test_a_compiler_that_cannot_serve_is_refused_by_name(bare, name, message):
    StandIn(bare, "nvcc")
    StandIn(bare, "clang")
    run = ckgen_command("build", write_spec(bare), "--out", bare / "out", "--compiler", name)
    assert run.returncode == 2 and message in run.stderr


def assert_is_binary_of(instance, data):
    elf = data[data.index(b"\x7fELF") :]  # hipcc wraps it in a bundle
    assert int.from_bytes(elf[18:20], "little") == ELF_MACHINES[instance.target.family.isa]
    assert all(entry.encode() in elf for entry in instance.entries)


@pytest.mark.parametrize(
    ("kind", "target"), [("hipcc", "gfx90a"), ("clang", "gfx942"), *(("zig", each) for each in AMD)]
)
def test_a_real_compiler_builds_a_code_object(tmp_path, kind, target):
    require_compiler(kind)
    [instance] = load_catalogue([write_spec(tmp_path, target=target, epilogue="gelu(acc + d0)")]).instances
    try:
        compiler = device_compiler(instance.target, kind)
    except BuildError as error:
        if kind != "clang":
            raise
        pytest.skip(str(error))  # a system's clang may be older than the target
    data = build_for_gpu(instance, compiler).data
    assert_is_binary_of(instance, data)
    assert f"amdgcn-amd-amdhsa--{target}".encode() in data


def sm90a_samples(by_size):
    """The smallest instance of each pipeline, or of each pipeline and size of a GEMM's input type."""
    instances = sorted(load_catalogue(None, [TARGETS["sm90a"]]).instances, key=lambda each: -math.prod(each.tile))
    groups = {
        (each.op, each.pipeline, by_size and each.op == "gemm" and each.types.input.size): each for each in instances
    }
    return list(groups.values())


@pytest.mark.parametrize(
    ("kind", "instance"),
    [(kind, each) for kind in ("nvrtc", "nvcc") for each in sm90a_samples(by_size=kind == "nvrtc")],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_real_compiler_builds_a_cubin(kind, instance):
    require_compiler(kind)
    assert_is_binary_of(instance, build_for_gpu(instance, device_compiler(instance.target, kind)).data)


@pytest.mark.parametrize("kind", ["hipcc", "clang", "zig", "nvcc", "nvrtc", "g++"])
def test_a_real_compiler_tells_its_version(kind):
    require_compiler(kind)
    assert re.match(r"\d+\.\d+\.\d+", toolchains.installed(kind)[0].version)


def test_the_emulator_works_with_gcc(tmp_path):
    require_compiler("g++")
    run = run_program([*CKGEN, "verify", write_spec(tmp_path), "--device", "emu"], tmp_path, CKGEN_HOST_COMPILER="g++")
    assert "1 of 1 instance passed" in run.stdout, run.stderr


def test_zig_alone_on_an_empty_path_builds_and_verifies(tmp_path):
    require_compiler("zig")
    spec, nothing = write_spec(tmp_path), dict.fromkeys(["PATH", "ROCM_PATH"], tmp_path)
    for command, expected in [("verify --device emu", "1 of 1 instance passed"), ("build", "gfx942: zig")]:
        run = run_program([*CKGEN, *command.split(), spec], tmp_path, **nothing)
        assert expected in run.stdout, run.stderr


@pytest.mark.parametrize("target", ["gfx942", "sm90a"])
def test_a_generated_file_compiles_by_the_commands_in_its_first_lines(tmp_path, target):
    require_compiler("nvrtc" if target == "sm90a" else "zig")
    spec = write_spec(tmp_path, "a\\\n#error spec.yaml", target=target)
    run = ckgen_command(
        "build", spec, "--out", tmp_path, "--json", "--compiler", "nvrtc" if target == "sm90a" else "zig"
    )
    [row] = json.loads(run.stdout)
    source, binary = tmp_path / row["source"], tmp_path / row["binary"]
    origin, *commands = source.read_text().partition("\n\n")[0].splitlines()
    assert "spec.yaml:1" in origin
    binary.unlink()
    for command in commands:
        subprocess.run(shlex.split(command.removeprefix("// ")), cwd=source.parent, check=True)
    assert row["name"].encode() in binary.read_bytes()
