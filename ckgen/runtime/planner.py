"""The binding of the planner, which is C++ (csrc/planner) so that exported libraries share it."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from struct import Struct
from typing import Any

import numpy as np

from ckgen.compile.build import build_host_library
from ckgen.errors import Unsupported
from ckgen.hardware.targets import Target
from ckgen.operations import OPERATIONS, load
from ckgen.runtime.abi import enum, struct
from ckgen.runtime.device import Bytes, Device, Launcher, Properties
from ckgen.runtime.records import target_record
from ckgen.spec.instance import Instance, Signature

MAX_SPLIT_K = 65_536
Field = tuple[Any, str]  # a struct within the call, and the name of an 8-byte field of it


@lru_cache(maxsize=4096)
def record_of(instance: Instance) -> Any:
    """The planner's struct for an instance of any operation."""
    return load(OPERATIONS[instance.op].record)(instance)


@cache
def _function(verb: str, op: str) -> Any:
    function = _library()[f"ckgen_{verb}_{op}"]
    function.restype = {"bind": ctypes.c_bool, "choose": ctypes.c_int, "write": ctypes.c_int64}.get(verb)
    return function


@cache
def _enqueue_function(op: str) -> Any:
    """Unlike the rest it releases the GIL, since a launch waits while the GPU's queue is full."""
    address = ctypes.cast(_library()[f"ckgen_enqueue_{op}"], ctypes.c_void_p).value
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)(address)  # type: ignore[arg-type]


@cache
def cuda_launch_function() -> Any:
    """`ckgen_launch_cuda` of csrc/planner/enqueue.h, which releases the GIL too."""
    pointer, number = ctypes.c_void_p, ctypes.c_int
    return ctypes.CFUNCTYPE(number, pointer, pointer, pointer, number, pointer)(("ckgen_launch_cuda", _library()))


@cache
def _library() -> ctypes.PyDLL:
    return ctypes.PyDLL(str(build_host_library('#include "planner/planner.cpp"\n', "-O2").path))


def reported_gpu(target: Target, properties: Properties) -> Any:
    """The planner's record of a GPU. C++ decides what to believe, so that an exported library has the same."""
    gpu, report = struct("Gpu")(), struct("GpuReport")()
    for name, _ in report._fields_:
        setattr(report, name, getattr(properties, name) or 0)
    _function("describe", "gpu")(*map(ctypes.byref, (target_record(target), report, gpu)))
    return gpu


def signature_record(signature: Signature) -> Any:
    name = struct("TypeName")
    input_type, output_type, output2, *d = (
        name(str(each or "").encode()) for each in (signature.input, signature.output, signature.output2, *signature.d)
    )
    return struct("Signature")(
        input_type,
        output_type,
        tuple(d),
        signature.epilogue.encode(),
        output2,
        signature.has_b2,
        signature.quantization.encode(),
        *(each.encode() for each in signature.transform),
    )


def problem_key(op: str, signature: Signature, call: Any) -> str:
    """What the call goes by in a tuning database."""
    key = struct("Key")()
    _function("key", op)(*map(ctypes.byref, (signature_record(signature), call, key)))
    return str(key.text.decode())


def list_table(instance: Instance, device: Device, call: Any, problems: Any) -> Bytes:
    """What a kernel for lists reads: see csrc/planner/plan_list.h."""
    entries = (struct("ListEntry") * len(problems))()
    count = _function("write", "list")(*map(ctypes.byref, (record_of(instance), device.gpu, call, problems, entries)))
    if count < len(problems):
        raise Unsupported(
            f"Problem {count} is too large for a kernel, or has another layout. Give it a call of its own."
        )
    return np.frombuffer(entries, np.uint8)


class Plan:
    """One instance's answer to one call.

    `call` is the planner's struct, whose owner may change its addresses and numbers between launches.
    `overrides` are fields of it that hold for this plan alone, such as `split_k`.
    """

    def __init__(self, instance: Instance, device: Device, call: Any, **overrides: int) -> None:
        self.instance, self.device, self._call = instance, device, call
        self._planned_call = type(call).from_buffer_copy(call)
        for name, value in overrides.items():
            setattr(self._planned_call, name, value)
        self._plan = plan = struct("Plan")()
        self._write()
        self._launches: Any = None
        self._launcher: Launcher | None = None
        self.has_other_layout: bool = plan.verdict == enum("Verdict")["kOtherLayout"]
        self.refusal: str = plan.refusal.decode()
        self.cost: float = plan.cost
        self.split_k: int = plan.split_k
        self.launch_count: int = plan.launch_count
        self.workspace_size: int = plan.workspace_bytes

    def _write(self) -> None:
        parts = record_of(self.instance), self.device.gpu, self._planned_call, self._plan
        _function("plan", self.instance.op)(*map(ctypes.byref, parts))

    def _bind(self) -> None:
        if self.refusal or not _function("bind", self.instance.op)(*self._bound):
            raise Unsupported(f"{self.instance.name} refuses this call: {self._plan.refusal.decode()}")

    def _written_launches(self) -> Any:
        """Many plans are only compared, so a plan's launches are written out when they are first wanted."""
        if self._launches is None:
            plan, launches = self._plan, (struct("Launch") * self._plan.launch_count)()
            plan.launches, plan.capacity = ctypes.addressof(launches), plan.launch_count
            self._write()
            self._bound = [ctypes.byref(each) for each in (self.device.gpu, self._call, plan)]
            self._launches = launches
        return self._launches

    def launches(self) -> Any:
        """With the call's present addresses, which must be aligned as its first ones were."""
        launches = self._written_launches()
        self.device.in_context(self._bind)
        return launches

    def bind(self) -> Launcher:
        """What enqueues `launches()`. The instance is built here, the first time that it has work to do."""
        if self._launcher is None:
            functions = self.device.functions(self.instance) if self._plan.launch_count else []
            self._launcher = self.device.launcher(functions, self._written_launches())
        self.device.in_context(self._bind)
        return self._launcher

    def enqueuer(self, variables: Sequence[Sequence[Field]], otherwise: Callable[..., None]) -> Callable[..., None]:
        """What takes a stream and a value for each variable's fields, and binds and launches in one foreign call.

        `otherwise` does the same step by step. It serves where the device cannot, and says why a binding failed.
        """
        prepared, device = struct("PreparedPlan")(), self.device
        if not device.native_driver or not 0 < self.launch_count <= len(prepared.functions):
            return otherwise
        # Copies, since other threads bind the originals.
        originals = self._written_launches(), self._plan, self._call
        launches, plan, call = prepared_parts = [type(each).from_buffer_copy(each) for each in originals]
        plan.launches, functions = ctypes.addressof(launches), device.functions(self.instance)
        prepared.driver = device.native_driver
        prepared.gpu, prepared.call, prepared.plan = map(ctypes.addressof, (device.gpu, call, plan))
        prepared.functions = tuple(int(functions[launch.entry]) for launch in launches)
        places = [
            ((ctypes.addressof(record) + getattr(type(record), name).offset - ctypes.addressof(self._call)) // 8, index)
            for index, fields in enumerate(variables, 2)
            for record, name in fields
        ]
        prepared.variable_count, prepared.variables = len(places), tuple(places)
        codes = "".join("d" if isinstance(getattr(*fields[0]), float) else "Q" for fields in variables)
        pack, native, address = (
            Struct(f"QQ{codes}").pack,
            _enqueue_function(self.instance.op),
            ctypes.addressof(prepared),
        )

        def enqueue(*values: float, _kept: object = (prepared, prepared_parts)) -> None:
            if status := native(pack(address, *values)):
                if status > 0:
                    raise device.launch_failure(status)
                otherwise(*values)

        return enqueue


class Table:
    """Instances of one operation and signature, which the planner ranks all at once."""

    def __init__(self, instances: Sequence[Instance]) -> None:
        self._instances, self._records = instances, [record_of(each) for each in instances]
        rows = [(ctypes.addressof(record), index) for index, record in enumerate(self._records)]
        self._rows = (struct("Solution") * len(rows))(*rows)

    def choose(self, device: Device, call: Any, tuned: Plan | None, tuned_index: int) -> list[int]:
        """The indices of those that take `call`, the first choice first. `tuned_index` may lie past the end."""
        if not (instances := [tuned.instance] if tuned else self._instances):
            return []
        winner, ranked = struct("Solution")(), (struct("Choice") * (len(self._rows) + 1))()
        if tuned:
            record = record_of(tuned.instance)
            winner.kernel, winner.id, winner.split_k = ctypes.addressof(record), tuned_index, tuned.split_k
        gpu, call, winner = map(ctypes.byref, (device.gpu, call, winner))
        count = _function("choose", instances[0].op)(gpu, call, self._rows, len(self._rows), winner, ranked)
        return [choice.solution.id for choice in ranked[:count]]
