"""runtime/hip.py, through the real hip-python bindings, over the stand-in HIP runtime."""

import ctypes
import gc
import json
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import ckgen
from ckgen.arrays.views import Form, View
from ckgen.compile.build import build_for_gpu, device_compiler
from ckgen.errors import DeviceError
from ckgen.hardware.dtypes import DTYPES
from ckgen.runtime.abi import struct
from ckgen.runtime.planner import Plan
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from ckgen.verify.reference import gemm_reference, mismatch
from tests.hardware.sampling import LEADERS, SIBLINGS
from tests.stand_in_hip import MI300X, StandIn
from tests.support import CKGEN, ckgen_command, require_compiler

hip = pytest.importorskip("hip").hip

SPEC = {"op": "gemm", "dtype": "f16", "layout": "RCR", "tile": "64x64x32", "pipeline": "staged"}
GPUS = {
    "gfx942": MI300X,
    "gfx90a": "gfx90a:sramecc+:xnack-/104",
    "gfx950": "gfx950:sramecc+:xnack-/256",
    "gfx1100": "gfx1100/48",
    "gfx1201": "gfx1201/32",
    "unknown": "gfx1030/40",
    **{each.name: f"{each}/{each.compute_units // 2}" for each in SIBLINGS},
}
LAUNCHED = [*(each.name for each in LEADERS if each.is_amd), "gfx1151"]


def instance_for(target, **changes):
    [instance] = expand_spec(SPEC | {"target": target} | changes).instances
    return instance


def device_of(target):
    return open_device(f"hip:{list(GPUS).index(target)}")


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    stand_in = StandIn(tmp_path_factory.mktemp("rocm"))
    stand_in.add_twins([instance_for(target) for target in LAUNCHED])
    return stand_in


@pytest.fixture(scope="module")
def process(stand_in):
    with stand_in.process(gpus=" ".join(GPUS.values())) as process:
        yield process


def operands(m=70, n=33, k=133):
    random = np.random.default_rng(0)
    return random.integers(-3, 4, (2, m, k)).astype("f2"), random.integers(-3, 4, (2, n, k)).astype("f2").swapaxes(1, 2)


def multiply(target, changes, split_k=None):
    specs = [instance_for(target, **changes)]
    return ckgen.gemm(*operands(), specs=specs, split_k=split_k, device=device_of(target).name)


@pytest.mark.parametrize("target", LAUNCHED)
def test_a_real_code_object_is_loaded_and_launched(process, target):
    result = process.call(multiply, target, {}, 2)
    [reference] = gemm_reference(instance_for(target), *operands(), result, 1, 0, is_exact=True)
    assert mismatch(result, reference, DTYPES["f16"]) == ""


def test_static_shared_memory_may_pass_64_kb_on_gfx950(process, stand_in):
    changes = {"tile": "64x64x256", "stages": 2}
    assert instance_for("gfx950", **changes).shared_bytes > 64 * 1024
    stand_in.add_twins([instance_for("gfx950", **changes)])
    np.testing.assert_array_equal(process.call(multiply, "gfx950", changes), np.matmul(*operands()))


def load(target, built_for, compiler=None):
    instance = instance_for(built_for)
    binary = build_for_gpu(instance, device_compiler(instance.target, compiler))
    try:
        return len(device_of(target).load(instance, binary)), binary.data[:4]
    except DeviceError as error:
        return str(error)


@pytest.mark.parametrize("target", [each.name for each in SIBLINGS])
def test_a_siblings_code_object_loads_on_its_gpu(process, stand_in, target):
    pytest.importorskip("ziglang")
    stand_in.add_twins([instance_for(target)])
    assert process.call(load, target, target, "zig") == (len(instance_for(target).entries), b"\x7fELF")


def test_a_bundle_from_hipcc_loads(process):
    require_compiler("hipcc")
    assert process.call(load, "gfx90a", "gfx90a", "hipcc") == (len(instance_for("gfx90a").entries), b"__CL")


def test_a_code_object_from_zig_loads_on_rocm_6(process):
    pytest.importorskip("ziglang")
    assert process.call(load, "gfx942", "gfx942", "zig") == (len(instance_for("gfx942").entries), b"\x7fELF")


def test_a_refused_code_object_is_an_error_with_a_remedy(process):
    assert "hipModuleLoadData failed: hipErrorNoBinaryForGpu. Build with" in process.call(load, "gfx950", "gfx942")


def describe(target):
    try:
        device = device_of(target)
    except ckgen.Error as error:
        return str(error)
    return device.target.name, device.gpu.compute_units


def test_mode_suffixes_are_ignored_and_rdna_counts_two_units_per_multiprocessor(process):
    assert process.call(describe, "gfx90a") == ("gfx90a", 104)
    assert process.call(describe, "gfx1100") == ("gfx1100", 96)


def test_an_unknown_gpu_says_how_to_add_it(process):
    message = process.call(describe, "unknown")
    assert "gfx1030" in message and "ckgen/hardware/targets.py" in message


def test_auto_passes_over_an_unknown_gpu_and_tunes_on_one_kind(stand_in, tmp_path):
    calls = tmp_path / "calls.csv"
    calls.write_text("m,n,k\n8,8,8\n8,8,16\n8,8,32")
    options = "--dtype", "f8e4m3fnuz", "--no-vendor", "--json"  # these GPUs skip that type, so nothing is compiled
    with stand_in.process(gpus="gfx1036/1 gfx1200/16 gfx1103/6 gfx1200/16") as process:
        assert process.call(automatic_device) == "hip:1"
        tuning = process.call(ckgen_command, "tune", calls, "--db", tmp_path / "db", *options)
    assert {row["device"].split()[0] for row in json.loads(tuning.stdout)} == {"hip:1", "hip:3"}


def automatic_device():
    try:
        return open_device("auto").name
    except ckgen.Error as error:
        return str(error)


def test_an_unknown_gpu_alone_is_an_error_and_no_cause_to_emulate(stand_in):
    with stand_in.process(gpus="gfx1036/1") as process:
        assert process.call(automatic_device).startswith("hip:0: 'gfx1036' is not a target")


def bound_launch(device):
    """What launches an f16 product of ones, adding it to C, and C's buffer."""
    ones, c = (device.mirror(np.full((8, 8), value, "f2").view("u1").ravel()) for value in (1, 0))
    a, b, out = (
        struct("Matrix")(buffer.address, 0, *strides)
        for buffer, strides in ((ones, (8, 1)), (ones, (1, 8)), (c, (8, 1)))
    )
    one = struct("Scalar")(value=1)
    call = struct("GemmCall")(batch=1, m=8, n=8, k=8, a=a, b=b, c=out, out=out, alpha=one, beta=one)
    c.base = c.base, ones
    return Plan(instance_for(device.target.name), device, call).bind(), c


def replay_and_time():
    device = device_of("gfx1100")
    launch, c = bound_launch(device)
    stream = device.new_stream()
    replay = device.capture(lambda on: [launch(on) for _ in range(3)], stream)
    after_capture = set(device.read(c).view("f2"))
    microseconds = device.elapsed_microseconds(replay, stream)
    replay(stream)
    device.synchronize(stream)
    return after_capture, microseconds, set(device.read(c).view("f2")), hip.hipGetDevice()[1]


def test_graphs_replay_between_events_and_the_callers_device_stays_current(process):
    # The stand-in's clock moves a millisecond per launch.
    assert process.call(replay_and_time) == ({0}, 3000, {48}, 0)


def allocations_around_a_buffer():
    count = ctypes.CDLL("libamdhip64.so").stand_in_allocation_count
    gc.collect()
    before, buffer = count(), device_of("gfx942").allocate(100)
    gc.collect()
    held = count()
    del buffer
    return held - before, count() - before


def test_memory_lives_exactly_as_long_as_its_buffer(process):
    assert process.call(allocations_around_a_buffer) == (1, 0)


def failure_of(action):
    device = device_of("gfx942")
    launch, c = bound_launch(device)
    actions = {
        "allocate": lambda: device.allocate(2**40),
        "copy": lambda: device.read(replace(c, size=10_000)),
        "launch": lambda: launch(12345),
    }
    with pytest.raises(DeviceError) as caught:
        actions[action]()
    return str(caught.value)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("allocate", "hipMalloc failed: hipErrorOutOfMemory. Free device memory"),
        ("copy", "hipMemcpyDtoH failed: hipErrorInvalidValue."),
        ("launch", "hipModuleLaunchKernel failed: hipErrorInvalidValue."),
    ],
)
def test_an_error_code_names_the_call_and_the_status(process, action, message):
    assert process.call(failure_of, action).startswith(message)


def last_error_after(action):
    failure_of(action)
    return hip.hipGetLastError()[0].name


def test_an_error_that_was_raised_is_not_left_for_pytorchs_next_check(process):
    assert process.call(last_error_after, "allocate") == "hipSuccess"


def fault():
    device = device_of("gfx942")
    buffer = device.allocate(16)
    a, b = (
        View(buffer.address, Form("float16", (8, 8), strides, device.name, 0), buffer) for strides in ((8, 1), (1, 8))
    )
    with pytest.raises(DeviceError) as caught:
        ckgen.gemm(a, b, specs=[instance_for("gfx942")])
    return str(caught.value)


def test_a_fault_is_reported_once(stand_in, capfd):
    with stand_in.process() as process:
        assert process.call(fault) == "hipStreamSynchronize failed: hipErrorIllegalAddress."
        process.call(collect_garbage)
    assert "Traceback" not in capfd.readouterr().err


def collect_garbage():
    gc.collect()


def synchronize_a_stream_of(library):
    stream = ctypes.c_void_p()
    ctypes.CDLL(library).hipStreamCreate(ctypes.byref(stream))
    open_device("hip:0").synchronize(stream.value)
    return os.environ.get("ROCM_PATH")


def test_the_runtime_that_pytorch_loaded_is_the_one_used(stand_in, tmp_path):
    (tmp_path / "lib").mkdir()
    bundled = shutil.copy(stand_in.library, tmp_path / "lib")
    with stand_in.process(LD_LIBRARY_PATH=tmp_path / "lib") as process:
        assert process.call(synchronize_a_stream_of, bundled) is None


def run_verify(stand_in, tmp_path, gpus):
    (tmp_path / "spec.yaml").write_text(json.dumps(SPEC))
    command = [*CKGEN, "verify", tmp_path / "spec.yaml", "--device", "hip:0"]
    return subprocess.run(command, env=stand_in.environment(gpus), capture_output=True, text=True)


def test_verify_passes_on_a_hip_device(stand_in, tmp_path):
    result = run_verify(stand_in, tmp_path, MI300X)
    assert result.returncode == 0 and "hip:0" in result.stdout, result.stderr


def test_a_runtime_with_no_gpu_is_an_error_and_no_emulation(stand_in, tmp_path):
    result = run_verify(stand_in, tmp_path, "")
    assert result.returncode == 2 and "hipErrorNoDevice" in result.stderr
