"""What the planner is told of a GPU, by Python and by an exported library, over the stand-in HIP runtime."""

import ctypes
from dataclasses import asdict

import numpy as np
import pytest

import ckgen
from ckgen.cli import doctor
from ckgen.compile.build import build_host_library
from ckgen.dispatch.winners import gpu_key
from ckgen.export.source import initializer
from ckgen.hardware.targets import TARGETS
from ckgen.runtime.abi import struct
from ckgen.runtime.device import Properties
from ckgen.runtime.planner import reported_gpu
from ckgen.runtime.records import gpu_record, target_record
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import expand_spec
from tests.stand_in_hip import StandIn

hip = pytest.importorskip("hip").hip

ROCM_6, ROCM_7 = 60241134, 70051831
KEPT = None  # the target's own figure
# What the runtime reports; then the compute units, dies, MHz and peak GB/s that the planner must get.
PRODUCTS = {
    "MI300X": ("gfx942/304/8/2100/1300/8192", 304, 8, 2100, 5325),
    "MI300X in DPX": ("gfx942/152/4/2100/1300/8192", 152, 4, 2100, 5325 / 2),
    "MI300X in CPX": ("gfx942/38/1/2100/1300/8192", 38, 1, 2100, 5325 / 8),
    "MI300A": ("gfx942/228/6/2100/1300/8192/1", 228, 6, 2100, 5300 * 6 / 8),
    "MI300A in TPX": ("gfx942/76/2/2100/1300/8192/1", 76, 2, 2100, 5300 * 2 / 8),
    "MI308X": ("gfx942/80/4/1420/1300/8192", 80, 4, 1420, 5325 / 2),
    "MI325X": ("gfx942/304/8/2100/1500/8192", 304, 8, 2100, 6144),
    "MI350X in QPX": ("gfx950/64/2/2200/2000/8192", 64, 2, 2200, 8192 / 4),
    "MI210": ("gfx90a/104/1/1700/1600/4096", 104, 1, 1700, 1638),
    "RX 7900 GRE": ("gfx1100/40/1/1927/1124/256", 80, 1, 1927, 576),
    "RX 7700 XT": ("gfx1101/27/1/2171/1124/192", 54, 1, 2171, 432),
    "RX 9060": ("gfx1200/14/1/2400/1125/128", 28, 1, 2400, 288),
    "an APU": ("gfx1151/20/1/2900/1000/256/1", 40, 1, 2900, KEPT),
    "an APU that is not called one": ("gfx1103/6/1/2700/2800/256", 12, 1, 2700, KEPT),
    "a GPU of which nothing more is told": ("gfx942/304", 304, 8, KEPT, KEPT),
}
UNKNOWN_PRODUCT = "gfx942/96/6/2100/1300/8192"
GPUS = " ".join([*(report for report, *_ in PRODUCTS.values()), UNKNOWN_PRODUCT])
[INSTANCE] = expand_spec(
    {"op": "gemm", "dtype": "f16", "layout": "RCR", "tile": "64x64x32", "pipeline": "staged", "target": "gfx942"}
).instances
LIBRARY = """
#include "library/devices.h"
namespace ckgen::library {
const Target kTable[] = {%s};
const Span<Target> kTargets{kTable, sizeof kTable / sizeof *kTable};
const Span<Module> kModules{nullptr, 1};
extern "C" const char* open_current(Gpu* gpu) {
  Device* device;
  if (open_current_device(device)) return nullptr;
  *gpu = device->gpu;
  return device->key;
}
}
"""


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    stand_in = StandIn(tmp_path_factory.mktemp("rocm"))
    stand_in.add_twins([INSTANCE])
    return stand_in


@pytest.fixture(scope="module", params=[ROCM_6, ROCM_7])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def process(stand_in, version):
    with stand_in.process(gpus=GPUS, STAND_IN_VERSION=version) as process:
        yield process


@pytest.fixture(scope="module")
def library():
    amd = (each for each in TARGETS.values() if each.is_amd)
    rows = (f'{{"{each}", "{each}", true, false, false, false, 0, {initializer(target_record(each))}}}' for each in amd)
    return str(build_host_library(LIBRARY % ", ".join(rows)).path)


def in_python(index):
    device = open_device(f"hip:{index}")
    return bytes(device.gpu), gpu_key(device), int(hip.hipGetLastError()[0])


def in_c(library, index):
    gpu, open_current = struct("Gpu")(), ctypes.CDLL(library).open_current
    open_current.restype = ctypes.c_char_p
    hip.hipSetDevice(index)
    key = open_current(ctypes.byref(gpu)).decode()
    return bytes(gpu), key, int(hip.hipGetLastError()[0])


@pytest.mark.parametrize("product", PRODUCTS)
def test_python_and_c_give_the_planner_the_gpu_that_is_there(process, library, product):
    (report, units, dies, mhz, gb_per_s), index = PRODUCTS[product], list(PRODUCTS).index(product)
    target = TARGETS[report.partition("/")[0]]
    record, key, last_error = process.call(in_python, index)
    assert process.call(in_c, library, index) == (record, key, last_error)
    gpu = struct("Gpu").from_buffer_copy(record)
    assert (gpu.compute_units, gpu.dies, gpu.cycles_per_microsecond) == (units, dies, mhz or target.clock_mhz)
    bandwidth = gpu.memory_bytes_per_cycle * gpu.cycles_per_microsecond / 1000
    assert bandwidth == pytest.approx(gb_per_s or target.memory_gb_per_s, rel=1e-3)
    assert key == f"Stand-in, emulated ({target}, {units} compute units)"
    assert last_error == 0, "the program's next check would meet it"


def test_a_runtime_that_counts_the_dies_is_believed_over_the_compute_units(process, library, version):
    can_ask = hasattr(hip.hipDeviceAttribute_t, "hipDeviceAttributeNumberOfXccs")
    records = process.call(in_python, len(PRODUCTS))[0], process.call(in_c, library, len(PRODUCTS))[0]
    dies = [struct("Gpu").from_buffer_copy(record).dies for record in records]
    assert dies == ([6 if can_ask else 3, 6] if version == ROCM_7 else [3, 3])


def properties_of(product):
    return asdict(open_device(f"hip:{list(PRODUCTS).index(product)}").properties())


def test_the_properties_are_the_runtimes_own(process, version):
    found = process.call(properties_of, "MI300A")
    can_ask = version == ROCM_7 and hasattr(hip.hipDeviceAttribute_t, "hipDeviceAttributeNumberOfXccs")
    del found["driver_version"]
    assert found == {
        "multiprocessors": 228,
        "dies": 6 if can_ask else None,
        "clock_khz": 2_100_000,
        "memory_clock_khz": 1_300_000,
        "memory_bus_bits": 8192,
        "memory_bytes": 2**24,
        "l2_bytes": 2**22,
        "shared_bytes": 2**16,
        "is_integrated": True,
        "runtime_version": {ROCM_6: "HIP 6.2.41134", ROCM_7: "HIP 7.0.51831"}[version],
    }


def multiply(product, a, b):
    return ckgen.gemm(a, b, specs=[INSTANCE], device=f"hip:{list(PRODUCTS).index(product)}")


@pytest.mark.parametrize("product", ["MI300A", "MI300X in DPX", "MI300X in CPX"])
def test_every_tile_is_computed_whatever_the_number_of_dies(process, product):
    random = np.random.default_rng(0)
    a, b = random.integers(-3, 4, (300, 40)).astype("f2"), random.integers(-3, 4, (170, 40)).astype("f2").T
    np.testing.assert_array_equal(process.call(multiply, product, a, b), a @ b)


def doctors_findings():
    return [each["detail"] for each in doctor._devices()]


def test_doctor_shows_the_dies_and_the_runtime(process):
    assert "gfx942, 228 compute units, 6 dies, 0 GiB, HIP " in "\n".join(process.call(doctors_findings))


def test_the_c_library_keeps_the_h100s_fitted_figures():
    # Of an NVIDIA GPU, the library reports the multiprocessors alone.
    untold = dict.fromkeys(Properties.__annotations__)
    gpu = reported_gpu(TARGETS["sm90a"], Properties(**untold | {"multiprocessors": 114}))
    assert bytes(gpu) == bytes(gpu_record(TARGETS["sm90a"], 114))
