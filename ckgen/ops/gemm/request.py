"""Checks a GEMM call, and turns it into the planner's struct and the instances that might run it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ckgen.arrays.scalars import ScalarKind, describe_scalar
from ckgen.arrays.views import Form, array_names
from ckgen.dispatch.catalogues import Source, instances_from, instances_named
from ckgen.dispatch.chooser import Chooser
from ckgen.dispatch.dispatch import Dispatch, Slot, device_for
from ckgen.errors import Error, SpecError, Unsupported, either, quoted
from ckgen.hardware.dtypes import DTYPES, FP4, DType
from ckgen.hardware.targets import TARGETS
from ckgen.ops.gemm.batching import Batching, batching_of
from ckgen.ops.gemm.candidates import gemm_candidates, instances_of_type
from ckgen.ops.gemm.loop import Loop, Step
from ckgen.ops.gemm.outputs import Given, names_of, output_forms
from ckgen.ops.gemm.scales import SCALES, Quantization, scales_of, suit_epilogue, with_scales
from ckgen.ops.gemm.shapes import Product, broadcasts_to, product_of
from ckgen.ops.gemm.tensor_scales import borrowed_winner
from ckgen.runtime.abi import struct
from ckgen.runtime.device import ALIGNMENT, Device
from ckgen.runtime.planner import MAX_SPLIT_K
from ckgen.spec.epilogue import IDENTITY, OPERANDS, Epilogue, parse_epilogue
from ckgen.spec.gemm.instance import GemmInstance
from ckgen.spec.gemm.operands import compute_type
from ckgen.spec.gemm.transform import Transform
from ckgen.spec.gemm.types import MX, Scales, Types


class GemmRequest(NamedTuple):
    """A call less its addresses and numbers. Equal requests have equal plans."""

    a: Form
    b: Form
    b2: Form | None
    c: Given
    d: tuple[Form, ...]
    alpha: ScalarKind
    beta: ScalarKind
    out_dtype: Any
    epilogue: str | None
    tf32: bool
    split_k: int | None
    impl: str | None
    source: Source
    device: str
    # Of a grouped call.
    offsets: Form | None = None
    gather: Form | None = None
    scatter: Form | None = None
    quantization: Quantization = Quantization()

    @property
    def factors(self) -> tuple[Form, Form]:
        """A and B, with the shapes of their values."""
        return self.quantization.factors(self.a, self.b)


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def check_options(request: GemmRequest) -> None:
    split_k = request.split_k
    is_count = isinstance(split_k, int | np.integer) and 1 <= split_k <= MAX_SPLIT_K
    rules = {
        "out_dtype": (_is_hashable(request.out_dtype), "a type such as float32"),
        "epilogue": (isinstance(request.epilogue, str | None), "text such as 'relu(acc + d0)'"),
        "tf32": (isinstance(request.tf32, int | np.bool_ | None), "True or False"),
        "split_k": (
            split_k is None or is_count,
            f"a whole number from 1 to {MAX_SPLIT_K}, or None to let ckgen choose",
        ),
        "impl": (isinstance(request.impl, str | None), "a name from list_impls()"),
        "device": (_is_hashable(request.device), "auto, hip:N, cuda:N or emu:TARGET"),
    }
    for name, (is_right, remedy) in rules.items():
        if not is_right:
            raise Error(f"{name} is {quoted(getattr(request, name))}. Use {remedy}.") from None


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


def _input_type(request: GemmRequest, device: Device, with_groups: bool = False) -> DType:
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


def unit_axes(form: Form) -> set[int]:
    """Along an extent of one, any stride is a unit stride."""
    return {axis for axis in (-2, -1) if 1 in (form.strides[axis], form.shape[axis]) or not form.size}


def _require_like_b(b2: Form, b: Form) -> None:
    if b2.shape != b.shape:
        raise Error(f"b2 has shape {b2.shape}, and b has {b.shape}. Make them equal.")
    b2.require_unit_stride("b2")
    if len(b.shape) > 1 and not unit_axes(b2) & unit_axes(b):
        raise Unsupported(
            f"b2 has strides {b2.strides} and b has {b.strides} (in elements), so their unit strides are on different "
            "axes. Copy one into the other's memory order."
        )


def require_broadcast(form: Form, name: str, c: Form) -> None:
    if len(form.shape) > max(len(c.shape), 3) or not broadcasts_to(form.shape, c.shape):
        raise Error(
            f"{name} has shape {form.shape}, which does not broadcast to c's {c.shape}. "
            "Give one value per column the shape (n,), and one per row (m, 1)."
        )


def _transform(request: GemmRequest, device: Device) -> Transform:
    """The specs' own, where they leave no doubt. Instances of every type count, since no argument confirms it."""
    if not request.source:
        return Transform()
    listed = [each for each in instances_from(request.source, device.target) if isinstance(each, GemmInstance)]
    offered = {each.types.transform for each in [each for each in listed if each.name == request.impl] or listed}
    if len(offered) > 1 and Transform() not in offered:
        raise Error(
            f"The specs have several transforms: {'; '.join(sorted(map(str, offered)))}. "
            "Name an instance as impl, or give specs that have one."
        )
    return offered.pop() if len(offered) == 1 else Transform()


def _epilogue(request: GemmRequest, instances: Iterable[GemmInstance]) -> Epilogue:
    count, products = len(request.d), 2 if request.b2 else 1
    if request.epilogue is None and not (request.source or request.impl):
        epilogue = IDENTITY
    elif request.epilogue is None:
        # The specs' own epilogue, where they leave no doubt.
        offered = {each.epilogue for each in instances if request.impl in (None, each.name)}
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


def _matrix(form: Form) -> Any:
    # An empty array has any strides that its library likes, and fits every layout.
    return struct("Matrix")(0, *(form.as_batch().strides if form.size else (0, 1, 1)))


def call_of(
    request: GemmRequest,
    forms: Mapping[str, Form],
    outputs: Sequence[str],
    into: Any = None,
    scales_in_epilogue: bool = False,
) -> tuple[Any, list[Slot]]:
    """`forms` are those of one launch, in the order of the slots. `into` is a struct to fill, or None for a new one."""
    factors = dict(zip("ab", request.quantization.factors(forms["a"], forms["b"]), strict=True))
    if "b2" in forms:
        factors["b2"] = request.quantization.factors(forms["a"], forms["b2"])[1]
    matrices = {name: _matrix(form) for name, form in (dict(forms) | factors).items()}
    a, b, c = matrices["a"], matrices["b"], matrices[outputs[0]]
    scales = [name for name in SCALES if name in forms]
    operands = [*(scales if scales_in_epilogue else ()), *(name for name in OPERANDS if name in forms)]
    d = tuple(matrices[name] for name in operands)
    extents = *forms[outputs[0]].as_batch().shape, factors["a"].shape[-1]
    call = struct("GemmCall")() if into is None else into
    call.__init__(*extents, a, b, c, c, d, split_k=int(request.split_k or 0))
    # With no b2, a gated instance is refused for its epilogue, and not passed over as one of another layout.
    call.b2 = matrices.get("b2", b)
    if len(outputs) > 1:
        call.out2 = matrices[outputs[1]]

    records: dict[str, tuple[Any, ...]] = dict(zip(outputs, [(call.c, call.out), (call.out2,)], strict=False))
    records |= {name: (getattr(call, name),) for name in ("a", "b", "b2")}
    for name in () if scales_in_epilogue else scales:
        call.scales[SCALES.index(name)] = matrices[name]
        records[name] = (call.scales[SCALES.index(name)],)
    records |= {name: (call.d[index],) for index, name in enumerate(operands)}
    slots = [Slot(name, form, records[name]) for name, form in forms.items()]
    for name, kind in (("alpha", request.alpha), ("beta", request.beta)):
        describe_scalar(kind, name, getattr(call, name))
        if isinstance(kind, Form):
            slots.append(Slot(name, kind, (getattr(call, name),)))
    return call, slots


def layout_of(call: Any) -> str:
    return "".join("R" if each.column_stride in (0, 1) else "C" for each in (call.a, call.b, call.c))


def kind_of_call(types: Types, call: Any) -> str:
    """For a message."""
    return " ".join(filter(None, (types.a.name, types.quantization, "with layout", layout_of(call))))


def _dispatch(
    request: GemmRequest,
    device: Device,
    types: Types,
    epilogue: Epilogue,
    forms: dict[str, Form],
    batching: Batching,
    kind: type[Chooser],
) -> Dispatch:
    """`forms` are the arrays as the caller has them, the outputs first."""
    outputs = list(forms)[: len(epilogue.outputs)]
    candidates_in = partial(gemm_candidates, device=device, types=types, epilogue=epilogue)

    def whole(slots: Sequence[Slot]) -> list[Slot]:
        return [slot._replace(form=forms.get(slot.name, slot.form)) for slot in slots]

    @cache
    def launching(*skews: int) -> Dispatch:
        moved = zip(batching.forms.items(), skews, strict=True)
        own = {name: form._replace(skew=skew) for (name, form), skew in moved}
        call, slots = call_of(request, own, outputs, scales_in_epilogue=not any(types.scales))
        chooser = kind("gemm", device, call, candidates_in, request.source, kind_of_call(types, call))
        if request.quantization.forms and not any(types.scales):
            chooser.borrow = partial(borrowed_winner, scales=request.quantization.forms, epilogue=request.epilogue)
        dispatch = Dispatch(chooser, slots if len(batching.offsets) > 1 else whole(slots), len(outputs))
        if request.impl is not None:
            chooser.select(request.impl)
        return dispatch

    steps = []
    for offsets in batching.offsets:
        part = launching(*((form.skew + offsets.get(name, 0)) % ALIGNMENT for name, form in forms.items()))
        steps.append(Step(part, [offsets.get(slot.name, 0) for slot in part.slots]))
    return Loop(steps, whole(part.slots)) if len(steps) > 1 else part


def device_of(request: GemmRequest, others: Mapping[str, Form]) -> Device:
    """Checks the options first. `others` are any further arrays."""
    check_options(request)
    if len(request.d) > len(OPERANDS):
        raise Error(f"d holds {len(request.d)} arrays; the most is {len(OPERANDS)}. Combine some beforehand.")
    d = dict(zip(OPERANDS, request.d, strict=False))
    given = dict(zip(names_of("c", len(request.c)), request.c, strict=True))
    if request.quantization.packing and request.a.place != request.b.place:
        raise Error(f"a is on {request.a.place} and b is on {request.b.place}. Pack the weights from tensors beside a.")
    arrays = {"a": request.a, "b": request.b, "b2": request.b2, **given, **d, **request.quantization.forms, **others}
    arguments = arrays | {"alpha": request.alpha, "beta": request.beta}
    return device_for({name: form for name, form in arguments.items() if isinstance(form, Form)}, request.device)


def _scaling_epilogue(request: GemmRequest, epilogue: Epilogue, listed: Sequence[GemmInstance]) -> Epilogue | None:
    """One that applies the scales, so that any main loop serves. None if the main loop must apply them."""
    given, (a, b) = request.quantization, request.factors
    # The epilogue would scale beta's C too, and would read scales where there is no product.
    if given.packing or request.beta != 0 or request.alpha == 0 or not a.shape[-1]:
        return None
    if not suit_epilogue(given.forms, b, has_index=bool(request.gather or request.scatter)):
        return None
    scaled = with_scales(epilogue, list(given.forms))
    usable = [each for each in listed if each.name == request.impl] or listed
    return (
        scaled if any(not any(each.types.scales) and each.epilogue in (IDENTITY, scaled) for each in usable) else None
    )


def checked_product(
    request: GemmRequest,
    device: Device,
    product: Product,
    require_operand: Callable[[Form, str, Form], None],
    with_groups: bool = False,
) -> tuple[Types, Epilogue, dict[str, Form]]:
    """The forms are by name, the outputs first. `require_operand` takes a D operand, its name and c."""
    dtype, d = _input_type(request, device, with_groups), dict(zip(OPERANDS, request.d, strict=False))
    if request.b2:
        _require_like_b(request.b2, request.b)
    (a, b), scales = _stored_types(request, device), request.quantization.forms
    if dtype.name == "tf32":  # which arrays call f32
        a = b = dtype
    transform, listed = _transform(request, device), instances_of_type(request.source, device, dtype, with_groups)
    if any(transform) and (scales or a != b):
        what = "scales" if scales else f"an a of {a} with a b of {b}"
        raise Unsupported(f"The specs' transform {transform} does not go with {what}. Give specs that have none.")
    epilogue = _epilogue(request, (each for each in listed if each.types.transform == transform))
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
        if scaled := _scaling_epilogue(request, epilogue, listed):
            types, epilogue = types._replace(d=(DTYPES["f32"],) * len(scales) + types.d), scaled
        else:
            types = types._replace(scales=in_main_loop)
    factors = {name: form for name in ("a", "b", "b2") if (form := getattr(request, name))}
    return types, epilogue, outputs | factors | d | scales


def dispatch_gemm(request: GemmRequest, kind: type[Chooser] = Chooser) -> Dispatch:
    """Its slots are the outputs, a, b, any b2, the D operands, the scales, and alpha and beta if they are arrays."""
    device = device_of(request, {})
    _input_type(request, device)  # a wrong type is the first thing to say
    product = product_of(*request.factors)
    types, epilogue, forms = checked_product(request, device, product, require_broadcast)
    outputs = list(forms)[: len(epilogue.outputs)]
    # Matrices with one batch axis at most go as they are, since tuning databases know them by those strides.
    if product.rows and product.columns and all(len(form.shape) <= 3 for form in forms.values()):
        batching = Batching(forms, [{}])
    else:
        batching = batching_of({name: product.as_matrices(name, form) for name, form in forms.items()}, outputs)
    return _dispatch(request, device, types, epilogue, forms, batching, kind)
