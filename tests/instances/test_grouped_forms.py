"""The grouped forms that calls make of the shipped instances, which no spec lists."""

from collections import defaultdict

import pytest

from ckgen.compile.build import device_compiler
from ckgen.pytest_plugin import validate
from ckgen.runtime.registry import open_device
from ckgen.spec.catalogue import load_catalogue
from ckgen.spec.epilogue import parse_epilogue
from ckgen.spec.gemm.grouped import grouped
from ckgen.verify.inspection.bounds import breaches
from ckgen.verify.inspection.report import inspect_instance
from tests.hardware.sampling import LEADERS


def forms_for(target):
    """By pipeline, axis and index. Those with indices have D operands too, which the scatter moves."""
    found = defaultdict(list)
    for instance in load_catalogue(None, [target]).instances:
        for kind in (("m", "none"), ("m", "both"), ("k", "none"), ("list", "none")) if instance.op == "gemm" else ():
            if form := grouped(instance, *kind):
                ending = form.types._replace(d=(form.types.output,) * 2), parse_epilogue("acc * d0 + d1")
                found[form.pipeline, *kind].append(form.with_ending(*ending) if form.scatters else form)
    return found


def largest(forms):
    return max(forms, key=lambda each: (each.types.input.size == 2, each.accumulator_bytes, each.layout == "RCR"))


def pytest_generate_tests(metafunc):
    """CI's sample has the indices on the loaders that other tests miss. A GPU takes the largest of each kind."""
    if "on_gpu" in metafunc.fixturenames:
        return
    if metafunc.config.option.every_instance:
        forms = [each for target in LEADERS for group in forms_for(target).values() for each in group]
    else:
        wanted = {"gfx942": ["multistage"], "gfx950": ["pingpong"], "sm90a": ["wgmma"]}
        kinds = {target: forms_for(target) for target in LEADERS if target.name in wanted}
        forms = [largest(own[each, "m", "both"]) for target, own in kinds.items() for each in wanted[target.name]]
        forms += [largest(own["pingpong", "list", "none"]) for target, own in kinds.items() if target.name == "gfx942"]
    name = "amd_form" if "amd_form" in metafunc.fixturenames else "form"
    forms = [each for each in forms if each.target.is_amd or name == "form"]
    metafunc.parametrize(name, forms, ids=lambda each: each.name)


def test_a_form_passes_its_cases_on_the_emulator(form):
    validate(form, open_device(f"emu:{form.target}"))


def test_a_form_keeps_the_bounds_of_its_main_loop(amd_form):
    """As in a dense instance, an epilogue may move a scalar register to a lane of a vector register."""
    allowed = set() if amd_form.epilogue.is_identity else {"scalar spills"}
    assert set(breaches(inspect_instance(amd_form, device_compiler(amd_form.target, "zig")))) <= allowed


@pytest.fixture
def on_gpu(gpu):
    return open_device(gpu)


@pytest.mark.gpu
def test_each_kind_of_form_passes_its_cases_on_the_gpu(on_gpu):
    for forms in forms_for(on_gpu.target).values():
        validate(largest(forms), on_gpu)
