"""Decides what a call computes: its types, its transform, its epilogue, and which part applies its scales."""

from collections.abc import Callable, Sequence

from ckgen.arrays.views import Form, array_names
from ckgen.dispatch.catalogues import instances_from, instances_named
from ckgen.errors import Error, SpecError, Unsupported, either, quoted
from ckgen.hardware.dtypes import DTYPES, FP4, DType
from ckgen.hardware.targets import TARGETS
from ckgen.ops.gemm.candidates import instances_of_type
from ckgen.ops.gemm.outputs import output_forms
from ckgen.ops.gemm.request import GemmRequest, require_like_b
from ckgen.ops.gemm.scales import scales_of, suit_epilogue, with_scales
from ckgen.ops.gemm.shapes import Product
from ckgen.runtime.device import Device
from ckgen.spec.epilogue import IDENTITY, OPERANDS, Epilogue, parse_epilogue
from ckgen.spec.gemm.grouped import grouped
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.operands import compute_type
from ckgen.spec.gemm.transform import Transform
from ckgen.spec.gemm.types import MX, Scales, Types

Grouping = tuple[str, str] | None  # a grouped call's `groups` and `index`, as a spec has them


def _stored_types(request: GemmRequest, device: Device) -> tuple[DType, DType]:
    given, usable = request.quantization, device.target.input_types
    a = FP4 if given.has_fp4_a(request.a) else request.a.dtype("a", usable)
    if given.packing:
        return a, given.packing.stored
    if request.b.type_name == FP4.array_name and given.scale_b:
        raise Error("b is uint8. Pass weights of four bits through pack_weights, or convert it to int8 or fp8.")
    b = request.b.dtype("b", usable)
    if request.b2 and (b2 := request.b2.dtype("b2", usable)) != b:
        raise Error(f"The types differ: {'a' if a == b else 'b'} is {b} and b2 is {b2}. Convert them to one dtype.")
    return a, b


def input_type(request: GemmRequest, device: Device, with_groups: bool = False) -> DType:
    """What the instruction takes."""
    target, usable, (a, b) = device.target, device.target.input_types, _stored_types(request, device)
    if not (dtype := compute_type(a, b, Scales(MX if request.quantization.has_mx else None))):
        remedy = "Convert a to float16 or bfloat16" if b.bits == 4 else "Convert them to one dtype"
        remedy += f", such as {b.array_name}" if a.is_fp8 and b.is_fp8 else ""
        raise Error(f"The types differ: a is {a} and b is {b}. {remedy}.")
    if dtype.bits == 64 and request.quantization.forms:
        raise Unsupported("a and b are f64, which takes no scales. Multiply by them in the epilogue.")
    if not dtype.outputs:
        raise Unsupported(f"a and b are {dtype}, which is only an output type. Convert them to {array_names(usable)}.")
    if dtype not in usable:
        others = either(each for each in TARGETS.values() if dtype in each.input_types)
        raise Unsupported(
            f"dtype {dtype}: {target} has no arithmetic for it. Use {array_names(usable)}; or target {others}."
        )
    if dtype.name != "f32" or not (request.tf32 or request.impl):
        return dtype
    named = instances_named(request.impl, request.source, device.target) if request.impl else ()
    # tf32=True allows the shortcut, where the target and the specs have it. It does not demand it.
    if not instances_of_type(named or request.source, device, DTYPES["tf32"], with_groups):
        return dtype
    if named and not request.tf32:
        raise Unsupported(f"tf32 is False, and {request.impl} truncates its inputs to tf32. Pass tf32=True.")
    return DTYPES["tf32"] if request.tf32 else dtype


def _named_by_impl(request: GemmRequest, instances: Sequence[GemmInstance], grouping: Grouping) -> list[GemmInstance]:
    """All of them if `impl` names none. A grouped call knows a dense instance by the name of its grouped form."""
    named = [each for each in instances if each.name == request.impl]
    if grouping and request.source and request.impl and not named:
        named = [each for each in instances if (form := grouped(each, *grouping)) and form.name == request.impl]
    return named or list(instances)


def _transform(request: GemmRequest, device: Device, grouping: Grouping) -> Transform:
    """The specs' own, where they leave no doubt. Instances of every type count, since no argument confirms it."""
    if not request.source:
        return Transform()
    listed = [each for each in instances_from(request.source, device.target) if isinstance(each, GemmInstance)]
    offered = {each.types.transform for each in _named_by_impl(request, listed, grouping)}
    if len(offered) > 1 and Transform() not in offered:
        raise Error(
            f"The specs have several transforms: {'; '.join(sorted(map(str, offered)))}. "
            "Name an instance as impl, or give specs that have one."
        )
    return offered.pop() if len(offered) == 1 else Transform()


def _epilogue(request: GemmRequest, instances: Sequence[GemmInstance]) -> Epilogue:
    """`instances` are those that may run the call."""
    count, products = len(request.d), 2 if request.b2 else 1
    if request.epilogue is None and not (request.source or request.impl):
        epilogue = IDENTITY
    elif request.epilogue is None:
        # The specs' own epilogue, where they leave no doubt.
        offered = {each.epilogue for each in instances if request.source or each.name == request.impl}
        fitting = {each for each in offered if (each.operand_count, each.products) == (count, products)} or offered
        if len(fitting) > 1 and IDENTITY not in fitting:
            raise Error(
                f"The specs have several epilogues: {'; '.join(sorted(map(str, fitting)))}. Pass one as epilogue."
            )
        epilogue = fitting.pop() if len(fitting) == 1 else IDENTITY
    else:
        try:
            epilogue = parse_epilogue(request.epilogue)
        except SpecError as error:
            raise SpecError(f"epilogue: {error}") from None
    if epilogue.operand_count != count:
        raise Error(
            f"The epilogue {quoted(epilogue)} takes {epilogue.operand_count} of d0 to d3, and d holds {count}. "
            "Pass one array for each operand."
        )
    if epilogue.products > products:
        raise Error(f"The epilogue {quoted(epilogue)} takes acc2, and there is no b2. Pass the second matrix as b2.")
    if epilogue.products < products:
        raise Error(
            f"b2 is given, and the epilogue {quoted(epilogue)} does not take its product, acc2. "
            "Pass one that does, such as 'silu(acc) * acc2', or leave b2 out."
        )
    return epilogue


def _scaling_epilogue(request: GemmRequest, epilogue: Epilogue, usable: Sequence[GemmInstance]) -> Epilogue | None:
    """One that applies the scales, so that any main loop serves. None if the main loop must apply them."""
    given, (a, b) = request.quantization, request.factors
    # The epilogue would scale beta's C too, and would read scales where there is no product.
    if given.packing or request.beta != 0 or request.alpha == 0 or not a.shape[-1]:
        return None
    if not suit_epilogue(given.forms, b, has_index=bool(request.gather or request.scatter)):
        return None
    scaled = with_scales(epilogue, list(given.forms))
    return (
        scaled if any(not any(each.types.scales) and each.epilogue in (IDENTITY, scaled) for each in usable) else None
    )


def checked_product(
    request: GemmRequest,
    device: Device,
    product: Product,
    require_operand: Callable[[Form, str, Form], None],
    grouping: Grouping = None,
) -> tuple[Types, Epilogue, dict[str, Form]]:
    """The forms are by name, the outputs first. `require_operand` takes a D operand, its name and c."""
    dtype, d = input_type(request, device, bool(grouping)), dict(zip(OPERANDS, request.d, strict=False))
    if request.b2:
        require_like_b(request.b2, request.b)
    (a, b), scales = _stored_types(request, device), request.quantization.forms
    if dtype.name == "tf32":  # which arrays call f32
        a = b = dtype
    transform = _transform(request, device, grouping)
    if any(transform) and (scales or a != b):
        what = "scales" if scales else f"an a of {a} with a b of {b}"
        raise Unsupported(f"The specs' transform {transform} does not go with {what}. Give specs that have none.")
    listed = instances_of_type(request.source, device, dtype, bool(grouping))
    usable = _named_by_impl(request, [each for each in listed if each.types.transform == transform], grouping)
    epilogue = _epilogue(request, usable)
    outputs = output_forms(
        request.c, request.out_dtype, epilogue, product, request.a.place, a, device.target, bool(scales)
    )
    if request.beta != 0 and not any(request.c[:1]):
        raise Error("beta is not 0, and there is no c to scale. Pass c, or leave beta out.")
    for name, form in d.items():
        require_operand(form, name, next(iter(outputs.values())))
    output, *others = (form.dtype(name) for name, form in outputs.items())
    d_types = tuple(form.dtype(name) for name, form in d.items())
    types = Types(dtype, output, d_types, next(iter(others), None), transform=transform).stored_as(a, b, dtype)
    if scales:
        in_main_loop = scales_of(
            request.quantization, *request.factors, product.batch_of_scales(next(iter(outputs.values())))
        )
        if scaled := _scaling_epilogue(request, epilogue, usable):
            types, epilogue = types._replace(d=(DTYPES["f32"],) * len(scales) + types.d), scaled
        else:
            types = types._replace(scales=in_main_loop)
    factors = {name: form for name in ("a", "b", "b2") if (form := getattr(request, name))}
    return types, epilogue, outputs | factors | d | scales
