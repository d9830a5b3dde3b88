"""The quantised benchmark on the emulator. Its times here are stand-ins, which only carry it through its report."""

import json

import pytest

import ckgen

torch = pytest.importorskip("torch")

from benchmarks import quantized, quantized_peers, quantized_product  # noqa: E402
from benchmarks.quantized_problems import TINY_ROWS, BlockScaled, Int4, Row, is_quantization_of, read_rows  # noqa: E402
from benchmarks.quantized_product import WRONG, Setting  # noqa: E402


def timed(calls, sets, *_):
    for call in calls.values():
        call(sets - 1)
    return {name: 2.0 if name == "ckgen" else 3.0 for name in calls}


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.setattr(quantized_product, "operand_sets", lambda _: 2)
    monkeypatch.setattr(quantized_product, "time_side_by_side", timed)
    for module in (quantized, quantized_product):
        monkeypatch.setattr(module, "time_both_ways", lambda *arguments: {"spaced": timed(*arguments)})

    def results(rows, *options):
        arguments = quantized.parser().parse_args(["--json", str(tmp_path / "times.json"), *options])
        quantized.run(rows, Setting("cpu", "emu:sm90a"), arguments)
        return json.loads(arguments.json.read_text())["rows"]

    return results


def test_each_table_is_checked_and_a_peer_that_fails_is_reported(run, capsys):
    fp8, int4, *quantizers = results = run(TINY_ROWS, "--candidates", "--most", "1")
    assert all(each["spaced"]["ckgen"] == 2 for each in results)
    for each in (fp8, int4):
        assert all("time_us" in candidate for candidate in each["candidates"])
        assert (each["instance"], each["split_k"]) in [(one["name"], one["split_k"]) for one in each["candidates"]]
    assert (list(int4["failures"]), quantized.ratio_of(int4)) == (["int4pack_mm"], 1.5)
    assert [quantized.ratio_of(each) for each in quantizers] == [0.5, 0.5]
    text = capsys.readouterr().out
    assert "5x24x512: int4pack_mm: NotImplementedError" in text
    assert text.count("The mean") == 1  # the products lack a peer here


def test_a_wrong_result_is_not_timed(run, monkeypatch):
    gemm = ckgen.gemm
    monkeypatch.setattr(ckgen, "gemm", lambda **arguments: gemm(**arguments).mul_(1 + 2**-5))
    for each in run(TINY_ROWS[:2]):
        assert each["failures"]["ckgen"] == WRONG
        assert "ckgen" not in each["spaced"]


def test_the_quantisers_check_sees_one_wrong_code():
    x = torch.randn(5, 300, generator=torch.Generator().manual_seed(0)).bfloat16()
    q, scale = ckgen.quantize(x, 128, device="emu:sm90a")
    assert is_quantization_of(x, q, scale, 128)
    q.view(torch.uint8)[4, 299] ^= 1
    assert not is_quantization_of(x, q, scale, 128)


@pytest.mark.parametrize("m", [1, 8])
def test_scaled_mm_gets_the_strides_that_pytorch_asks_of_block_scales(m, monkeypatch):
    def scaled_mm(a, b, scale_a, scale_b, out_dtype, out):
        assert (scale_a.shape, scale_b.shape) == ((len(a), 4), (4, 2))
        assert all(each.is_contiguous() for each in (a, b.T, scale_a.T, scale_b.T))
        of_b = scale_b.repeat_interleave(128, 0).repeat_interleave(128, 1)[:, : b.shape[1]]
        return out.copy_(a.double() * scale_a.repeat_interleave(128, 1) @ (b.double() * of_b))

    monkeypatch.setattr(torch, "_scaled_mm", scaled_mm)
    torch.manual_seed(0)
    operands = BlockScaled(row := Row("fp8", m, 144, 512), "cpu")
    for variant in quantized_peers.PEERS["fp8"]["scaled_mm"](row):
        assert operands.checker().accepts(variant(operands)())


def test_int4packs_scales_and_zeros_mean_the_same_weights_to_pytorchs_own_kernel():
    torch.manual_seed(0)
    operands = Int4(Row("int4", 5, 32, 256), "cpu")
    assert torch.equal(operands.weights(torch.bfloat16).double(), operands.weights(torch.float64))
    w = torch._convert_weight_to_int4pack_for_cpu(operands.q.int(), 8)
    result = torch._weight_int4pack_mm_for_cpu(operands.x, w, 128, quantized_peers.scales_and_zeros(operands))
    assert operands.checker().accepts(result)


@pytest.mark.gpu
@pytest.mark.parametrize("table", ["fp8", "int4", "quantize"])
def test_no_rival_fails_on_an_h100(table):
    if torch.version.hip or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("the peers are those of an H100")
    row = next(each for each in read_rows() if each.table == table)
    for each in quantized.run([row], Setting(), quantized.parser().parse_args([])):
        assert not each["failures"]
        assert quantized.ratio_of(each) > 0
