from ckgen.compile.build import build_for_gpu, device_compiler
from ckgen.hardware.targets import TARGETS
from ckgen.spec.catalogue import expand_spec, load_catalogue
from tests.support import require_compiler
from tools.compare_machine_code import differences, machine_code
from tools.sanitize import one_of_each_kind


def code_of(**changes):
    fields = {"op": "gemm", "dtype": "f16", "layout": "RCR", "tile": "32x32x32", "target": "gfx942"}
    [instance] = expand_spec(fields | changes).instances
    return machine_code(build_for_gpu(instance, device_compiler(instance.target, "zig")).path)


def test_machine_code_differs_with_the_instructions_and_not_with_the_names():
    require_compiler("zig")
    before = {"renamed": code_of(epilogue="acc * 2"), "changed": code_of(epilogue="acc * 2")}
    after = {"renamed": code_of(epilogue="acc * 2.0"), "changed": code_of(epilogue="acc * 3"), "added": []}
    assert [line.split(",")[0] for line in differences(before, after)] == ["new: added", "differs: changed"]


def test_the_sanitizer_gets_every_pipeline_with_scales_groups_and_indices():
    kinds, shipped = one_of_each_kind("memcheck"), load_catalogue(None, [TARGETS["sm90a"]]).instances
    assert {(each.op, each.pipeline) for each in kinds} >= {(each.op, each.pipeline) for each in shipped}
    assert all(any(word in each.name for each in kinds) for word in ("_gather", "_scatter", "_u4", "_sa1x128", "_ta"))
