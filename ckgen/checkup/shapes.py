"""The problems that a checkup times, and the candidates for each: what it takes to fit the cost model."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.dispatch import Dispatch
from ckgen.runtime.device import Device
from ckgen.runtime.planner import Plan
from ckgen.spec.instance import Instance
from ckgen.tuning.adapters.gemm import GemmAdapter
from ckgen.workloads import GemmProblem
from ckgen.workloads.table import call_of_cells

_MOST_INSTANCES = 6
# How far above the cheapest a modelled cost may be. These are wide, since the model is what is in doubt.
_INSTANCE_SLACK, _SPLIT_SLACK = 6, 3


class Shape(NamedTuple):
    """Its fields are options of `ckgen profile gemm`."""

    m: int
    n: int
    k: int
    batch: int = 1
    dtype: str = "bf16"
    layout: str = "RCR"
    b_dtype: str = ""
    scale_a: str = ""
    scale_b: str = ""


SHAPES = {
    "serving": [
        Shape(16, 4096, 4096),
        Shape(64, 7168, 2048),
        Shape(1, 8192, 8192),
        Shape(128, 1280, 8192),
        Shape(32, 14336, 4096),
        Shape(96, 4096, 14336),
        Shape(8, 1024, 4096),
        Shape(48, 256, 7168),
        Shape(4, 6144, 512),
        Shape(256, 5120, 5120),
    ],
    "medium": [
        Shape(1024, 1024, 1024),
        Shape(384, 768, 3072, dtype="f16", layout="RRR"),
        Shape(128, 128, 128),
        Shape(2048, 2304, 768),
        Shape(512, 512, 16384, layout="CRR"),
        Shape(1000, 1001, 1003, dtype="f16"),
        Shape(4096, 4096, 64),
        Shape(1024, 1024, 1024, dtype="f64", layout="RRR"),
    ],
    "large": [
        Shape(4096, 4096, 4096),
        Shape(4096, 4096, 4096, dtype="f16", layout="RRR"),
        Shape(4096, 4096, 4096, dtype="f8e4m3fnuz"),
        Shape(4096, 4096, 4096, dtype="f8e4m3"),
        Shape(2048, 2048, 2048, dtype="f32", layout="RRR"),
        Shape(4096, 4096, 4096, dtype="i8"),
        Shape(4864, 4096, 8192),
        Shape(4096, 4096, 4096, layout="CRR"),
    ],
    "batched": [
        Shape(512, 512, 64, batch=96, dtype="f16"),
        Shape(16, 16, 16, batch=16384, dtype="f16"),
        Shape(1, 2048, 128, batch=256),
        Shape(512, 64, 512, batch=96, dtype="f16", layout="RRR"),
        Shape(64, 64, 64, batch=2048),
        Shape(1024, 1024, 1024, batch=8),
    ],
    "quantised": [
        *(
            Shape(m, 4096, 7168, dtype=dtype, scale_a="1x128", scale_b="128x128")
            for m in (16, 4096)
            for dtype in ("f8e4m3fnuz", "f8e4m3")
        ),
        Shape(16, 4096, 14336, b_dtype="u4", scale_b="1x128"),
        Shape(512, 6144, 4096, b_dtype="u4", scale_b="1x128"),
        Shape(16, 5760, 2880, b_dtype="f4e2m1", scale_b="mx"),
        Shape(16, 4096, 4096, b_dtype="i8", scale_b="column"),
        Shape(2048, 4096, 4096, dtype="f8e4m3", scale_a="mx", scale_b="mx"),
    ],
}


class Row(NamedTuple):
    group: str
    shape: Shape
    adapter: GemmAdapter
    dispatch: Dispatch
    plans: list[Plan]  # the untuned choice first

    def command(self, split_k: int | None = None) -> str:
        """What checks and times it again."""
        options = self.shape._asdict() | {"split_k": split_k, "device": self.dispatch.device.name}
        words = (f"--{name.replace('_', '-')} {value}" for name, value in options.items() if value)
        return " ".join(["ckgen profile gemm", *words])


def _candidates(chooser: Chooser) -> list[Plan]:
    """The cheapest instance of each pipeline and then the cheapest of the rest, each with a few split counts."""
    modelled = list(chooser.modelled().values())
    near = [plan for plan in modelled if plan.cost <= _INSTANCE_SLACK * modelled[0].cost]
    leaders: dict[str, Plan] = {}
    for plan in near:
        leaders.setdefault(plan.instance.pipeline, plan)
    plans: dict[object, Plan] = {}
    for plan in list(dict.fromkeys([*leaders.values(), *near]))[:_MOST_INSTANCES]:
        counts = (2, 4) if plan.split_k == 1 else (1, plan.split_k // 2, plan.split_k * 2)
        for each in (plan, *(chooser.plan_with(plan.instance, count) for count in counts)):
            if not each.refusal and each.cost <= _SPLIT_SLACK * plan.cost:
                plans.setdefault((each.instance, each.split_k), each)
    return list(plans.values())


def rows_for(device: Device, instances: Sequence[Instance]) -> Iterator[Row]:
    """The groups take turns, so that a short budget meets them all. Types that the target lacks are left out."""
    types = [dtype.name for dtype in device.target.input_types]
    groups = ([(group, shape) for shape in shapes if shape.dtype in types] for group, shapes in SHAPES.items())
    for group, shape in filter(None, chain.from_iterable(zip_longest(*groups))):
        problem = call_of_cells({name: str(value).lower() for name, value in shape._asdict().items() if value}).problem
        assert isinstance(problem, GemmProblem)
        adapter = GemmAdapter.of(problem)
        dispatch, _ = adapter.dispatch(device, list(instances))
        yield Row(group, shape, adapter, dispatch, _candidates(dispatch.chooser))
