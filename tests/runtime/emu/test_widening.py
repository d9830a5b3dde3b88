"""Every code of every narrow type, as each architecture converts it."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest

from ckgen.hardware.dtypes import DTYPES
from tests.hardware.sampling import LEADERS

BYTES = ["i8", "f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"]
PAIRS = list(product([*BYTES, "f4e2m1", "u4"], ["f16", "bf16"]))
SOURCE = """
#include "tile/dequantize.h"
template <class From, class To>
struct Operand {
  using Stored = From;
  using Compute = To;
};
// A lane converts one chunk. Of u4, each 16 chunks have the next zero point.
template <class From, class To>
void convert(char* const (&arrays)[4]) {
  const int chunk = block_x() * kWaveSize + lane_index();
  auto pairs = as_computed<Operand<From, To>, 16>(((Pack<u32, 4>*)arrays[0])[chunk], chunk / 16);
  ((decltype(pairs)*)arrays[1])[chunk] = pairs;
}
""" + "".join(f"KERNEL({stored}_{to}) {{ convert<{stored}, {to}>(arrays); }}\n" for stored, to in PAIRS)


def values_of(codes, stored):
    if stored in BYTES:
        return codes.view(DTYPES[stored].array_name)
    nibbles = np.stack([codes & 15, codes >> 4], -1)
    if stored == "f4e2m1":
        return nibbles.view(ml_dtypes.float4_e2m1fn)
    # By zero point, chunk, word, half and nibble. A pair is one nibble of each half of a word.
    return nibbles.reshape(16, 16, 4, 2, 4).transpose(0, 1, 4, 2, 3) - np.arange(16).reshape(16, 1, 1, 1, 1)


@pytest.mark.parametrize("target", LEADERS, ids=str)
def test_every_code_is_converted_exactly(emulate, target):
    generator = np.random.default_rng(0)
    codes = np.concatenate([generator.permutation(256) for _ in range(16)]).astype(np.uint8)
    for stored, to in PAIRS:
        wanted = values_of(codes, stored).astype(np.float32).reshape(-1)
        found = np.empty(wanted.size, DTYPES[to].array_name)
        emulate(SOURCE, f"{stored}_{to}", codes, found, target=target.name, blocks=256 // target.family.wave_size)
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(found.astype(np.float32), wanted, err_msg=f"{stored} to {to}")
