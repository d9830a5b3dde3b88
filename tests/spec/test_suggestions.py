"""A misspelling gets a suggestion. The name of something else is said not to be supported."""

import re

import pytest

from ckgen import SpecError
from ckgen.spec.catalogue import expand_spec

OTHER_THINGS = {
    "op": "gemv hemm symm trmm trsv",
    "target": "gfx906 gfx908 gfx90c gfx940 gfx1010 gfx1011 gfx1012 gfx1030 gfx1250 sm80 sm_89 sm100a cdna1 rdna2",
    "dtype": "i4 u8 uint8 i16 int16 i64 u32 c32 c64 complex64 f4 f8 bf8 fp6 f128 f8e3m4 f8e8m0 float8_e4m3b11fnuz",
    "pipeline": "wmma mma mfma streamk",
    "epilogue": "softmax softplus elu selu celu prelu rrelu relu6 glu geglu tan atanh sin mean mish logsigmoid",
}
SLIPS = {
    "op": "gem:gemm tsrm:trsm",
    "target": "gxf942:gfx942 gfx924:gfx942 ms90a:sm90a",
    "dtype": "bf61:bf16 fb16:bf16 flaot16:float16 f8e4m3fnzu:f8e4m3fnuz",
    "pipeline": "stage:staged wgma:wgmma skiny:skinny ping-pong:pingpong",
    "epilogue": "rleu:relu gleu:gelu sigmod:sigmoid clmap:clamp",
}


def each_word(table):
    return [(key, word) for key, words in table.items() for word in words.split()]


def refusal(key, word):
    value = f"{word}(acc)" if key == "epilogue" else word
    with pytest.raises(SpecError) as caught:
        expand_spec({"op": "gemm", "dtype": "f16", "tile": "32x32x32", key: value})
    return str(caught.value)


@pytest.mark.parametrize(("key", "word"), each_word(OTHER_THINGS))
def test_another_thing_is_not_supported_and_gets_no_guess(key, word):
    assert re.search(rf"'{word}' is not (supported|a \w+ that ckgen supports)\. Use one of", refusal(key, word))


@pytest.mark.parametrize(("key", "pair"), each_word(SLIPS))
def test_a_misspelling_gets_the_word_that_was_meant(key, pair):
    word, meant = pair.split(":")
    assert f"Did you mean '{meant}'?" in refusal(key, word)


@pytest.mark.parametrize(("key", "meant"), [("tiles", "tile"), ("wave", "waves"), ("epilog", "epilogue")])
def test_so_does_a_misspelt_key(key, meant):
    assert f"Did you mean '{meant}'?" in refusal(key, "1")
