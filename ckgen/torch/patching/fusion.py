"""Finds the runs of a module's steps that are one kernel: a layer, or two with one input, and arithmetic on them."""

from collections.abc import Sequence
from contextlib import suppress
from operator import is_
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling

from ckgen.arrays.torch_arrays import never_compiled
from ckgen.errors import BuildError, DeviceError, Error, SpecError
from ckgen.spec.epilogue import parse_epilogue
from ckgen.torch.patching.formulas import Facts, Formula, Reader, attribute_of, variable_of
from ckgen.torch.patching.kernels import has_gradients, is_eager, kernel_for
from ckgen.torch.patching.program import Program, Step, Unproven, program_of, steps_in
from ckgen.torch.patching.records import RECORD, LayerRecord, is_forward_of, is_intact
from ckgen.torch.patching.rewrite import Shortcut, function_of

_MOST_STEPS = 48  # in one kernel
_LONGEST_SUMS = "(acc + d0)", "(acc2 + d1)"


def is_layer(value: Any) -> bool:
    return hasattr(type(value), RECORD) and type(vars(value).get(RECORD)) is LayerRecord


def _form_of(layer: nn.Module) -> object:
    return layer._ckgen.is_transposed, layer.weight.shape


class Fusion:
    """`assumed` are the modules, functions and numbers that its steps use."""

    def __init__(self, formula: str, layers: Sequence[nn.Module], assumed: Sequence[Any], reader: Reader) -> None:
        self.formula, self.layers, self.reader, self._assumed = formula, layers, reader, assumed
        self.has_lapsed = False  # whether a call has found a hook, or something changed
        self._has_gradients = has_gradients(formula)

    def attempt(self, x: Any, *found: Any) -> Tensor | None:
        """None where the steps themselves must run, which also raise any error that is due."""
        if is_compiling() or (type(x) is not Tensor and type(x) is not nn.Parameter):
            return None
        if not self._has_gradients and x.requires_grad and torch.is_grad_enabled():
            return None
        if all(map(is_, found, self._assumed)) and self.reader.facts.hold():
            return self._run(x)
        self.has_lapsed = True
        return None

    @never_compiled
    def _run(self, x: Any) -> Tensor | None:
        weights: Any = ()
        biases: Any = ()
        has_bias: tuple[bool, ...] = ()
        for layer in self.layers:
            weight, bias = layer._ckgen.operands_of(layer)
            weights, has_bias = (*weights, weight), (*has_bias, bias is not None)
            biases += () if bias is None else (bias,)
        if not is_eager(tensors := (x, *weights, *biases)) or weight.ndim != 2:
            return None
        if self.reader.is_widened_by_autocast and torch._C._is_any_autocast_enabled():
            return None
        if self.reader.is_halved:
            tensors, has_bias = (x, *weight.chunk(2), *(biases and bias.chunk(2))), has_bias * 2
        try:
            return kernel_for(self.formula, has_bias).run(tensors)
        except (BuildError, DeviceError):
            raise
        except Error:
            return None


class _Prover:
    def __init__(self, program: Program, function: Any, given: Sequence[Any]) -> None:
        """`given` are the values of the program's first arguments."""
        self.program, self.fusions = program, list[Fusion]()
        # What each load gives now. The rewritten function makes them all again, and a fusion compares.
        self._loads = loads = dict(zip(program.arguments, given, strict=False))
        for step in program.steps:
            with suppress(Unproven):
                if step.kind == "variable":
                    loads[step] = variable_of(function, step.word, Facts())
                elif step.kind == "attribute" and type(owner := step.operands[0]) is Step and owner in loads:
                    loads[step] = attribute_of(loads[owner], step.word, Facts())

    def _layer_called(self, step: Step) -> Any:
        if step.kind != "call" or step.keywords or [*map(type, step.operands)] != [Step, Step]:
            return None
        return layer if is_layer(layer := self._loads.get(step.operands[0])) else None

    def _is_used_outside(self, run: Sequence[Step]) -> bool:
        """Of any value but the last."""
        users = (step for step in self.program.steps if step not in run)
        return not set(run[:-1]).isdisjoint(
            [*steps_in(self.program.result), *(x for each in users for x in each.inputs)]
        )

    def _proven(self, run: Sequence[Step], most_products: int) -> tuple[Fusion, list[Step]]:
        """With the loads that it assumes. `run` starts with a layer's call, and holds no load."""
        reader, layers = Reader(Facts()), list[nn.Module]()
        values: dict[Step, Any] = {}
        assumed: dict[Step, Any] = {}

        def look_up(step: Step) -> Any:
            if step not in values and step not in self._loads:
                raise Unproven
            return values[step] if step in values else assumed.setdefault(step, self._loads[step])

        for step in run:
            if (layer := self._layer_called(step)) is None:
                values[step] = reader.value_of(step, look_up)
                continue
            if step.operands[1] is not run[0].operands[1]:
                raise Unproven
            # A shortcut that gave up would have computed such a weight once too often.
            if reader.facts.read(layer._modules, "parametrizations") is not None:
                raise Unproven
            if not reader.facts.note(is_intact, reader.facts.forward_of(look_up(step.operands[0]))):
                raise Unproven
            reader.facts.read(vars(layer), RECORD)
            values[step] = Formula(f"{{{len(layers)}}}")
            layers.append(layer)
        result, products = values[run[-1]], len(layers) + reader.is_halved
        if products > most_products or (reader.is_halved and len(layers[0]._ckgen.operands_of(layers[0])[0]) % 2):
            raise Unproven
        if type(result) is not Formula or result.text == "{0}" or self._is_used_outside(run):
            raise Unproven
        if len(set(map(_form_of, layers))) > 1 or not all(f"{{{index}}}" in result.text for index in range(products)):
            raise Unproven
        try:
            parse_epilogue(result.text.format(*_LONGEST_SUMS))
        except SpecError:
            raise Unproven from None
        return Fusion(result.text, layers, [*assumed.values()], reader), [*assumed]

    def _longest(self, steps: Sequence[Step], most_products: int) -> tuple[int, list[Step | Shortcut]]:
        """How many of `steps` are one kernel, and what replaces them."""
        for count in range(0 if self._layer_called(steps[0]) is None else min(len(steps), _MOST_STEPS), 1, -1):
            loads = [step for step in steps[:count] if step in self._loads or step.kind == "variable"]
            run = [step for step in steps[:count] if step not in loads]
            with suppress(Unproven):
                fusion, assumed = self._proven(run, most_products)
                self.fusions.append(fusion)
                # A gate's kernel gives no gradients, but that of its activation alone may.
                otherwise = self.fused(steps[:count], 1) if "{1}" in fusion.formula else steps[:count]
                operands = [run[0].operands[1], *assumed]
                return count, [*loads, Shortcut(fusion.attempt, operands, run[-1], otherwise, loads)]
        return 1, [steps[0]]

    def fused(self, steps: Sequence[Step], most_products: int = 2) -> list[Step | Shortcut]:
        items: list[Step | Shortcut] = []
        while steps:
            count, found = self._longest(steps, most_products)
            items, steps = items + found, steps[count:]
        return items


def _chain(count: int) -> Program:
    """`nn.Sequential`'s loop, with its children and then its input as arguments."""
    arguments = [Step("argument", f"_{index}") for index in range(count + 1)]
    steps = [arguments[-1]]
    for child in arguments[:-1]:
        steps.append(Step("call", "", (child, steps[-1])))
    return Program(arguments, steps[1:], steps[-1])


class ParentRecord:
    """What `patch` keeps in a module whose forward it fuses. A copy is proved again, of the copy's own children."""

    def __init__(self) -> None:
        self.fusions: Sequence[Fusion] = ()
        self.stock: Any = None  # the function that was proved, which a program may replace in its class
        self.forward: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ParentRecord, ()

    def prove(self, module: nn.Module, forward: Any) -> None:
        is_chain = is_forward_of(nn.Sequential, forward)
        given = [*module] if is_chain else [module]
        count = len(given)
        try:
            program = _chain(count) if is_chain else program_of(forward)
        except Unproven:
            self.forward = self.stock = forward
            return
        prover = _Prover(program, forward, given)
        fused = function_of(program, prover.fused(program.steps), forward)

        def of_chain(self: Any, input: Any) -> Any:
            return fused(*children, input) if len(children := [*self]) == count else forward(self, input)

        self.fusions, self.forward, self.stock = prover.fusions, of_chain if is_chain else fused, forward
