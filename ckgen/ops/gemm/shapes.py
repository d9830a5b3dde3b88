"""`numpy.matmul`'s rules for shapes, and the arrays of a call as stacks of matrices."""

from itertools import zip_longest
from typing import NamedTuple

from ckgen.arrays.views import Form
from ckgen.errors import Error

Shape = tuple[int, ...]
RIGHT_OPERANDS = ("b", "b2", "scale_b", "scale_b2")  # the arrays that have none of the product's rows


def broadcasts_to(shape: Shape, wanted: Shape) -> bool:
    return all(extent in (1, other) for extent, other in zip_longest(shape[::-1], wanted[::-1], fillvalue=1))


def batch_of(a: Shape, b: Shape) -> Shape:
    """Of the product of arrays of these shapes, if they broadcast."""
    return tuple(of_b if of_a == 1 else of_a for of_a, of_b in zip_longest(a[-3::-1], b[-3::-1], fillvalue=1))[::-1]


def _with_axis(form: Form, after: int) -> Form:
    """With an axis of one element, which has so many after it."""
    place = max(len(form.shape) - after, 0)
    shape, strides = form.shape, form.strides
    return form._replace(shape=(*shape[:place], 1, *shape[place:]), strides=(*strides[:place], 0, *strides[place:]))


class Product(NamedTuple):
    """The shape of `a @ b`. A vector is a matrix of one row as `a`, or one column as `b`, which the result lacks."""

    batch: Shape
    rows: Shape  # (m,), or () for a vector
    columns: Shape

    @property
    def shape(self) -> Shape:
        return *self.batch, *self.rows, *self.columns

    def fits(self, shape: Shape) -> bool:
        """An output's batch may be larger, where the product's broadcasts to it."""
        batch_axes = max(len(shape) - len(self.rows + self.columns), 0)
        return shape[batch_axes:] == self.rows + self.columns and broadcasts_to(self.batch, shape[:batch_axes])

    def batch_of_scales(self, c: Form) -> Shape:
        """What a scale's leading axes broadcast to."""
        return c.shape[: len(c.shape) - len(self.rows + self.columns)]

    def as_matrices(self, name: str, form: Form) -> Form:
        """The array of that name, with the axes that a vector leaves out."""
        if not self.columns and name not in ("a", "scale_a"):
            form = _with_axis(form, 0)
        return form if self.rows or name in RIGHT_OPERANDS else _with_axis(form, 1)


def product_of(a: Form, b: Form) -> Product:
    for name, form in (("a", a), ("b", b)):
        if not form.shape:
            raise Error(f"{name} has shape (). Give it an axis or more, or pass a number as alpha.")
        form.require_unit_stride(name)
    shapes, k, k_of_b = f"The shapes {a.shape} of a and {b.shape} of b", a.shape[-1], b.shape[-2:][0]
    if k != k_of_b:
        raise Error(f"{shapes} do not multiply: k is {k} and {k_of_b}. Make them equal.")
    batch = batch_of(a.shape, b.shape)
    if not broadcasts_to(b.shape[:-2], batch):
        raise Error(f"{shapes} differ in their batch. Along each axis, make them equal, or one of them 1.")
    return Product(batch, a.shape[-2:-1], b.shape[1:][-1:])
