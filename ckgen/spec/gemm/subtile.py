"""How much of its tile a wave's epilogue holds in registers, and stores, at once."""

from collections.abc import Sequence

from ckgen.spec.fields import Grid
from ckgen.spec.gemm.shared import LINE_BYTES, power_of_two_above

_MOST_COLUMNS = 64
_MOST_WASTE = 0.1  # of an epilogue's arithmetic, on a last subtile that hangs over the wave's tile


def widest_subtile(least: Grid, wave_tile: Grid, rows: int, sizes: Sequence[int], line: int = LINE_BYTES) -> Grid:
    """Its rows fill a `line` of shared memory in the widest of the types whose `sizes` are given."""
    return Grid(rows, max(least.n, min(_MOST_COLUMNS, line // max(sizes), power_of_two_above(wave_tile.n))))


def fitted_subtile(largest: Grid, least: Grid, wave_tile: Grid, most_elements: float, is_costly: bool) -> Grid:
    """Halved until it fits the registers and, if its elements are costly, until few of them are wasted."""

    def wastes(extent: int, step: int) -> bool:
        return is_costly and -extent % step > _MOST_WASTE * extent

    m, n = largest
    while n > least.n and (m * n > most_elements or wastes(wave_tile.n, n)):
        n //= 2
    while m > least.m and (m * n > most_elements or wastes(wave_tile.m, m)):
        m //= 2
    return Grid(m, n)
