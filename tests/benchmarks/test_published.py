"""The published speeds are those of the committed times."""

import json

from benchmarks.gemm_report import mean_and_worst, speedups, summary_lines
from tests.support import ROOT

MANUAL, README = ((ROOT / name).read_text(encoding="utf-8") for name in ("docs/performance.md", "README.md"))
GEMM, LAYERS, GROUPED, TRSM, QUANTIZED, MODELS = (
    json.loads((ROOT / f"benchmarks/results/h100-{name}.json").read_bytes())["rows"]
    for name in ("gemm", "layers", "grouped", "trsm", "quantized", "models")
)


def ratios(rows, peer):
    return [row["spaced"][peer] / row["spaced"]["ckgen"] for row in rows]


def over_the_fastest(table, method="spaced"):
    times = (dict(row[method]) for row in QUANTIZED if row["table"] == table)
    return [1 / each.pop("ckgen") * min(each.values()) for each in times]


def of_models(mode):
    return [row["stock_us"] / row["ckgen_us"] for row in MODELS if row["mode"] == mode]


def test_the_manuals_tables():
    for table in "fp8", "int4":
        spaced, other = (mean_and_worst(over_the_fastest(table, each)) for each in ("spaced", "back_to_back"))
        assert f"| {spaced} | {other} |" in MANUAL
    for mode in "eager", "graph", "training", "compiled":
        assert f"| {mean_and_worst(of_models(mode))} |" in MANUAL
    assert "\n".join(summary_lines(GEMM)) in MANUAL
    assert f"| {mean_and_worst(ratios(TRSM, 'cuBLAS'))} |" in MANUAL
    over_fastest = map(min, *(ratios(GROUPED, peer) for peer in ("grouped_mm", "triton", "cublas_loop")))
    for each in (list(over_fastest), ratios(GROUPED, "grouped_mm")):
        assert f"| {mean_and_worst(each)} |" in MANUAL
    for work in {row["work"] for row in LAYERS}:
        own = [row for row in LAYERS if row["work"] == work]
        assert f"| {len(own)} | {mean_and_worst(ratios(own, 'peer'))} |" in MANUAL


def test_the_readmes_headline():
    listed, drawn = ([speedups(row) for row in GEMM if (row["group"] == "drawn") == side] for side in (False, True))
    columns = (listed, "untuned"), (listed, "tuned"), (drawn, "untuned")
    for each in (
        *([row[name] for row in rows] for rows, name in columns),
        ratios(TRSM, "cuBLAS"),
        ratios(GROUPED, "grouped_mm"),
        *map(over_the_fastest, ("fp8", "int4")),
        of_models("eager"),
    ):
        mean, worst = mean_and_worst(each).split()
        assert f"| {mean}× | {worst.strip('()')}× |" in README
