from collections import defaultdict

from tests.hardware.sampling import SIBLINGS, in_turn, tightest


def _kind(instance):
    """Instances of one kind differ only in their layout, their sizes and their type among those of one width."""
    if instance.op == "trsm":
        return instance.target, instance.pipeline
    types = instance.types
    return instance.target, instance.pipeline, types.a.bits, types.b.bits, types.scales


def _kind_of_code_object(instance):
    """TRSM and the pipelines without shared memory hardly differ by target, so the targets take turns."""
    is_shared = instance.op == "trsm" or instance.pipeline in ("tiny", "skinny")
    return (instance.op, *_kind(instance)[1:]) if is_shared else _kind(instance)


def _main_loop(instance):
    """Hopper's also run whole on a real GPU, so there it is enough to take each path through the source."""
    if instance.target.is_amd:
        return _kind(instance), instance.tile, instance.stages
    paths = ("cluster", "is_pingpong", "is_swapped")
    return _kind(instance), *(getattr(instance, name, None) for name in paths)


def _tests_of(items, name, parameter):
    return {item: item.callspec.params[parameter] for item in items if getattr(item, "originalname", "") == name}


def _beyond_sample(tests, group_of):
    """The sample is one instance of each group, with the layouts and types in turn."""
    groups = defaultdict(list)
    for item, instance in tests.items():
        groups[group_of(instance)].append(item)
    left_out = set()
    for turn, group in enumerate(groups.values()):
        group.sort(key=lambda item: tests[item].layout)
        left_out |= set(group) - {group[turn % len(group)]}
    return left_out


def _tightest_of_each_pipeline(tests):
    groups = defaultdict(list)
    for instance in (each for each in tests.values() if each.op == "gemm"):
        groups[instance.target, instance.pipeline].append(instance)
    sample = set(map(tightest, groups.values()))
    return {item for item, instance in tests.items() if instance in sample}


def _beyond_sibling_sample(tests, *picks):
    dense = [each for each in tests.values() if each.op != "grouped_gemm"]
    groups = [[each for each in dense if each.target is target] for target in SIBLINGS]
    sample = {pick(group) for group in groups if group for pick in picks}
    return {item for item, instance in tests.items() if instance.target in SIBLINGS and instance not in sample}


def _beyond_grouped_sample(tests):
    """Their main loops are the dense ones, so the sample is the tightest of each pipeline and axis, on some target."""
    groups = defaultdict(list)
    for instance in tests.values():
        if instance.op == "grouped_gemm" and instance.target not in SIBLINGS:
            groups[instance.pipeline, instance.groups_along].append(instance)
    sample = set(map(tightest, groups.values()))
    return {item for item, instance in tests.items() if instance.op == "grouped_gemm" and instance not in sample}


def pytest_collection_modifyitems(config, items):
    if config.getoption("--every-instance"):
        return
    runs = _tests_of(items, "test_instance", "ckgen_instance")
    emulated = {item: instance for item, instance in runs.items() if item.callspec.params["ckgen_device"].is_emulated}
    left_out = _beyond_sample(
        {item: each for item, each in emulated.items() if each.op == "gemm" and each.target not in SIBLINGS}, _main_loop
    )
    if not config.getoption("--ckgen-device"):
        left_out |= _beyond_sibling_sample(emulated, in_turn)
    compiled = _tests_of(items, "test_code_object_meets_its_bounds", "instance")
    left_out |= _beyond_sibling_sample(compiled, in_turn, tightest)
    leading = {
        item: instance
        for item, instance in compiled.items()
        if instance.op in ("gemm", "trsm") and instance.target not in SIBLINGS
    }
    left_out |= _beyond_sample(leading, _kind_of_code_object) - _tightest_of_each_pipeline(leading)
    left_out |= _beyond_grouped_sample(emulated) | _beyond_grouped_sample(compiled)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
