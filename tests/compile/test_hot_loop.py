import pytest

from ckgen.compile.hot_loop import hot_loop
from ckgen.hardware.targets import TARGETS

MFMA = "v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]"
WMMA = "v_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[12:15], v[0:7]"
LOAD = "global_load_b128 v[20:23], v24, s[0:1]"


def kernel(*loops):
    text = f"\nk:  ; @k\n\t{MFMA}\n"
    for index, loop in enumerate(loops):
        lines = "".join(f"\t{line}\n" for line in (*loop, f"s_cbranch_scc1 .LBB0_{index}"))
        text += f".LBB0_{index}:  ; =>This Inner Loop Header: Depth=1\n{lines}; %bb.9{index}:\n\t{MFMA}\n"
    return text + ".Lfunc_end0:\n"


def test_the_hot_loop_has_the_most_matrix_instructions_and_then_the_fewest_others():
    loop = hot_loop(kernel([MFMA], [MFMA, MFMA, LOAD, LOAD], [MFMA, MFMA, LOAD]), "k", TARGETS["gfx942"])
    assert {kind: count for kind, count in loop.mix.items() if count} == {"matrix": 2, "global_load": 1, "branch": 1}


def test_a_kernel_that_multiplies_in_no_loop_has_none():
    assert hot_loop(kernel([LOAD]), "k", TARGETS["gfx942"]) is None


@pytest.mark.parametrize(
    ("target", "loop", "cycles"),
    [
        ("gfx942", [LOAD, "s_waitcnt vmcnt(0)", MFMA], 0),
        ("gfx942", [LOAD, MFMA, "s_waitcnt lgkmcnt(0)", MFMA, "s_waitcnt vmcnt(0) lgkmcnt(1)", MFMA], 32),
        ("gfx942", [LOAD, "s_waitcnt vmcnt(2)", MFMA], 32),
        ("gfx942", [LOAD, MFMA, LOAD, MFMA, "s_waitcnt vmcnt(0)"], 16),
        ("gfx942", [LOAD, MFMA], None),
        ("gfx1201", [LOAD, WMMA, "s_wait_loadcnt 0x0", WMMA], 16),
        ("gfx1201", [LOAD, WMMA, "s_wait_loadcnt_dscnt 0x103", WMMA], 48),
    ],
)
def test_prefetch_runs_from_a_load_to_the_wait_that_retires_it(target, loop, cycles):
    assert hot_loop(kernel(loop), "k", TARGETS[target]).prefetch_cycles == cycles


@pytest.mark.parametrize(
    ("formats", "cycles"), [("", 32), ("blgp:4", 32), ("cbsz:4 blgp:1", 32), ("cbsz:4 blgp:4", 16)]
)
def test_the_scaled_instruction_has_twice_the_rate_if_both_operands_are_fp4(formats, cycles):
    scaled = (
        f"v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:11], v[12:19], v[0:3], v20, v21 op_sel_hi:[0,0,0] {formats}"
    )
    assert hot_loop(kernel([scaled]), "k", TARGETS["gfx950"]).matrix_cycles == cycles


def test_accesses_are_counted_by_width():
    accesses = ["ds_read2_b64 v[0:3], v4", "ds_read_b64_tr_b16 v[0:1], v4", "ds_write_b16 v0, v1"]
    loads = ["buffer_load_dwordx4 v0, s[0:3], 0 offen lds", "global_load_ushort v0, v[2:3], off"]
    loop = hot_loop(kernel([MFMA, *accesses, *loads]), "k", TARGETS["gfx950"])
    assert (loop.shared_reads, loop.shared_writes, loop.global_loads) == ({8: 3}, {2: 1}, {16: 1, 2: 1})
    assert loop.shared_cycles == 3 * 2 + 2 + 4
