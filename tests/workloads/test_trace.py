"""PyTorch profiler traces."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ckgen import Error
from ckgen.workloads import aten, files, read_workload, trace, trace_events

NONE = ([], [], "", "")


def tensor(sizes, strides, type_name="c10::Half"):
    return sizes, strides, type_name, ""


def scalar(value):
    return [], [], "Scalar", str(value)


def event(name, *arguments, start=0, duration=1, keys=("Input Dims", "Input Strides", "Input type", "Concrete Inputs")):
    inputs = {key: values for key, values in zip(keys, zip(*arguments, strict=True), strict=False) if key}
    return {"ph": "X", "cat": "cpu_op", "name": name, "pid": 1, "tid": 1, "ts": start, "dur": duration, "args": inputs}


def text_of(*events):
    return '{"schemaVersion": 1, "traceEvents": [\n' + ",\n".join(map(json.dumps, events)) + "\n]}"


A, B = tensor([8, 32], [40, 1]), tensor([32, 96], [1, 32])
A8, B8 = tensor([8, 32], [32, 1], "c10::Float8_e4m3fn"), tensor([32, 96], [1, 32], "c10::Float8_e4m3fn")
MM = event("aten::mm", A, B)


def test_what_pytorch_itself_records_is_read_once(tmp_path):
    torch = pytest.importorskip("torch")
    x, w, bias = torch.ones(2, 4, 32), torch.ones(96, 32), torch.ones(96)
    heads, triangle = torch.ones(5, 3, 7).transpose(0, 1), torch.eye(6)
    with torch.autograd.profiler.profile(record_shapes=True, use_kineto=True) as profile:
        torch.nn.functional.linear(x, w, bias)
        with torch.autocast("cpu", torch.bfloat16):
            torch.mm(x[0], w.T)
        heads @ heads.mT
        torch.addmm(torch.ones(4, 96), x[0], w.T, beta=0.5)
        torch._addmm_activation(bias, x[0], w.T)
        torch.linalg.solve_triangular(triangle, torch.ones(2, 6, 9), upper=True, unitriangular=True)
        torch.mv(w, x[0, 0])
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    workload = read_workload([tmp_path / "trace.json"])
    assert {str(problem): count for problem, count in workload.counts.items()} == {
        "gemm f32 RCR 8x96x32 acc + d0": 1,
        "gemm bf16 RCR 4x96x32": 1,
        "gemm f32 RCR 3 of 5x5x7": 1,
        "gemm f32 RCR 4x96x32 beta": 1,
        "gemm f32 RCR 4x96x32 relu(acc + d0)": 1,
        "trsm f32 RLNU 2 of 9x6": 1,
    }
    assert [(each.lda, each.stride_a) for each in workload.counts if each.batch == 3] == [(21, 7)]
    assert any(note.kind == "skipped" and "aten::addmv_" in note.text for note in workload.notes)


@pytest.mark.parametrize(
    ("events", "values"),
    [
        ([MM, MM], {"layout": "RCR", "m": 8, "n": 96, "k": 32, "lda": 40, "count": 2}),
        ([event("aten::mm", A, B, scalar(6))], {"dtype": "f16", "out_dtype": "f32"}),
        ([event("aten::mm", A, B, tensor([8, 96], [1, 9]))], {"layout": "RCR", "m": 96, "ldc": 9}),
        ([event("aten::mm", tensor([8, 32], [64, 2]), B)], {"lda": 32}),
        ([event("aten::addmm", tensor([96], [1]), A, B, scalar(0), scalar(1))], {"epilogue": None}),
        (
            [event("aten::addmm", tensor([8, 96], [1, 0]), A, B, scalar(1), scalar(2))],
            {"beta_nonzero": False, "d": [{"dtype": "f16", "shape": "column"}]},
        ),
        (
            [
                event("aten::mm", A, B, start=1, keys=("Input dims", "", "Input type")),
                event("aten::linear", duration=3),
            ],
            {"layout": "RCR", "lda": 32, "count": 1},
        ),
        (
            [
                event(
                    "aten::_scaled_mm",
                    *(A8, B8, tensor([8, 1], [1, 1], "float"), tensor([1, 96], [96, 1], "float")),
                    *(tensor([96], [1]), NONE, scalar(5), scalar(False)),
                )
            ],
            {"dtype": "f8e4m3", "out_dtype": "f16", "epilogue": "acc * d0 * d1 + d2"},
        ),
        (
            [event("aten::_scaled_mm", A8, B8, NONE, scalar(15), *[tensor([], [], "float")] * 2, NONE, scalar(False))],
            {"out_dtype": "bf16", "epilogue": None},
        ),
    ],
)
def test_an_operator_is_read_as_pytorch_runs_it(expect, events, values):
    expect(text_of(*events), **values)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (event("aten::bmm"), "record_shapes=True"),
        (event("aten::_grouped_mm", A, B), "_grouped_mm"),
        (event("aten::mm", A), "not those that ckgen knows"),
        (event("aten::mm", A, A), "do not fit"),
        (event("aten::mm", A, B, scalar(9)), "out_dtype is '9'"),
        (event("aten::_scaled_mm", A8, B8, *[tensor([8, 2], [2, 1], "float")] * 2, *[NONE] * 4), "of blocks"),
    ],
)
def test_an_operator_that_is_not_read_is_listed_by_its_line(expect, other, reason):
    notes = expect(text_of(MM, other), count=1)
    assert ":3: skipped: " in notes and reason in notes


def test_a_trace_is_read_in_pieces_whatever_its_lines(read, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_SIZE", 100)
    monkeypatch.setattr(trace_events, "MAX_EVENT_LENGTH", 900)
    whole = {"deviceProperties": [0] * 2000, "traceEvents": [MM] * 30}
    for text in (json.dumps(whole), json.dumps(whole, indent=1), json.dumps([MM] * 30)):
        assert list(read(text).counts.values()) == [30]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (text_of(MM, MM)[:-9], ":3: The event is cut off"),
        (text_of(MM | {"name": "x" * 1_000_000}), ":2: .*over 1,000,000 characters"),
        ('{"traceEvents": [' + "[" * 100_000, ":1: The event"),
        ('{"deviceProperties": []}', "no traceEvents"),
        (text_of(), "record_shapes=True"),
        (text_of(MM, MM, MM), "over 2 matrix operators"),
    ],
    ids=range(6),
)
def test_a_bad_trace_is_refused(read, monkeypatch, text, message):
    monkeypatch.setattr(trace, "MAX_OPERATORS", 2)
    with pytest.raises(Error, match=message):
        read(text)


def test_arguments_nested_too_deep_are_a_bad_operator():
    with pytest.raises(Error, match="not those that ckgen knows"):
        aten.read(aten.Operator("aten::mm", "[" * 100_000 + "]" * 100_000))


ODD = st.sampled_from([None, "", "x", -1, 1.5, [], [0], [-3, 2**70], [[1]], {"a": 1}, "Scalar", "TensorList", "nan"])
ARGUMENTS = st.sampled_from([A, B, A8, B8, NONE, scalar(1), scalar(True)]) | st.tuples(ODD, ODD, ODD, ODD)


@settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(trace.OPERATORS)), st.lists(ARGUMENTS, max_size=12), ODD)
def test_odd_arguments_cost_only_their_operator(read, name, arguments, start):
    problems = read(text_of(MM, event(name, *arguments, start=start))).counts
    assert all(min(each.batch, each.m, each.n, each.k) > 0 for each in problems)
