"""What a table's headings mean, and which of the unknown ones could change a row's problem."""

import re
from collections.abc import Sequence

from ckgen.spec.epilogue import ACTIVATIONS
from ckgen.workloads.epilogues import SWITCHES

_NAMES = (
    *("op", "dtype", "out_dtype", "layout", "batch", "m", "n", "k", "count", "alpha", "beta", "epilogue", "d"),
    *("lda", "ldb", "ldc", "ldd", "stride_a", "stride_b", "stride_c", "stride_d"),
    *("a_type", "b_type", "c_type", "compute_type", "a_layout", "b_layout", "c_layout"),
    *("side", "uplo", "transa", "transb", "diag", "scaleab", "bpreshuffle", "q_dtype_w", "kernel_name"),
    *("experts", "groups_along", "row_index", "scales", "group_size"),
    *SWITCHES,
)
_OTHER_SPELLINGS = {
    "batch": "b batchcount batchsize batches",
    "count": "calls callcount numcalls ncalls",
    "dtype": "type datatype",
    "a_type": "adtype dtypea typea indtype intype inputdtype inputtype qdtypea",
    "b_type": "bdtype dtypeb typeb wdtype weightdtype weighttype",
    "c_type": "cdtype dtypec typec",
    "out_dtype": "outtype outputdtype outputtype otype",
    "compute_type": "computedtype acctype accdtype",
    "beta": "betanonzero",
    "transa": "trans transposea",
    "transb": "transposeb",
    "bias": "biasvector hasbias usebias",
    "bias_type": "biasdtype",
    "activation": "activationtype act",
    **{f"{matrix}_layout": f"layout{matrix}" for matrix in "abc"},
    **{f"stride_{matrix}": f"batchstride{matrix}" for matrix in "abc"},
}
_COLUMNS = {name.replace("_", ""): name for name in _NAMES} | {
    spelling: name for name, spellings in _OTHER_SPELLINGS.items() for spelling in spellings.split()
}
_SEPARATOR = re.compile(r"[-_\s]")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")

# The next five are matched with a heading's words, which single spaces separate.
_LABEL_OR_RESULT = re.compile(
    r"(?<!dtype)(?<!layout)(?:^| )(?:[mnuµμ]?s|sec|seconds|time|id|no|ok|[gm]i?b|name|label|layer|model|status|done)$"
    r"|\b(?:notes?|comments?|description|remarks?|errors?|best|tuned|converged|speedup)\b"
    r"|flops|latency|\b(?:pass|valid|verif|correct|check)"
)
_STORAGE = re.compile(r"trans(?:$|p| ?[a-d]\b)|layout|major|contig|stride|^ld|\binc[xy]|^[abc] [a-z]|[a-z] [abc]$")
_FEATURE = re.compile(
    r"dtype|precision|bits|quant|scal(?:e|ing)|zero ?point|bias|epilog|activation|fus(?:e|ion)|post ?op"
    r"|residual|\bgate|accum"
    r"|spars|densit|mask|causal|conj|complex|shuffle|swizzle|packed|offset|align"
    r"|flags|math ?mode|tf32|fp[468]|int[48]"
    r"|batch|groups|grouped|group ?(?:size|count)|expert|top ?k|heads|^(?:[a-hlq]|bs|nb)$"
)
_COUNTS_GROUPS = re.compile(r"group|block ?(?:size|shape)")
_TAKES_FRACTIONS = re.compile(r"spars|densit|scal(?:e|ing)\b")
_FRACTION = re.compile(r"\d++\.0*+[1-9]\d*+")
_OFF = ("0", "0.0", "false", "no", "none", "off", "-", "n/a", "na", "nan", "default")
_SETTING = re.compile(
    r"true|yes|(?:torch\.)?(?:mx|nv)?(?:b?f|fp|b?float|tf|u?int|i)(?:4|6|8|16|32|64)\w*|half|double|[aw]\d+[aw]\d+"
    r"|[rc]{2,3}|[nt]{2}|(?:row|col|column)[-_ ]?(?:major|wise)|(?:rocblas_)?[hsdcz]?(?:trsm|trmm|gemv|syrk|symm)\w*"
    rf"|bias(?:[-_+ ].*)?|{'|'.join(ACTIVATIONS)}"
)


def column_names(headings: Sequence[str]) -> list[str | None]:
    bare = [_SEPARATOR.sub("", heading) for heading in headings]
    names = ["d_type" if text == "d_type" else _COLUMNS.get(each) for text, each in zip(headings, bare, strict=True)]
    # CK calls a leading dimension StrideA, and a batch's stride BatchStrideA.
    is_from_ck = "lda" not in names and ("batch" not in names or "batchstridea" in bare)
    has_input_type = any(name in ("dtype", "a_type", "q_dtype_w") for name in names)
    for position, heading in enumerate(headings):
        if is_from_ck and heading in ("stridea", "strideb", "stridec"):
            names[position] = f"ld{heading[-1]}"
        elif heading in ("d_type", "precision") and not has_input_type:
            names[position] = "dtype"
        elif heading == "function" and "transa" in names:
            names[position] = "function"
    return names


class UnknownColumn:
    """Most are labels and results. The heading and the cell tell those from settings."""

    def __init__(self, heading: str) -> None:
        self.heading = heading
        words = _NOT_ALPHANUMERIC.sub(" ", heading).strip()
        self.is_label = not words or bool(_LABEL_OR_RESULT.search(words))
        self._is_storage = bool(_STORAGE.search(words))
        self._is_feature = bool(_FEATURE.search(words))
        self._counts_groups = bool(_COUNTS_GROUPS.search(words))
        self._takes_fractions = bool(_TAKES_FRACTIONS.search(words))

    def could_change_problem(self, cell: str) -> bool:
        if self.is_label or not cell:
            return False
        if _FRACTION.fullmatch(cell):
            return self._takes_fractions
        # No order is the plain one, so there even "false" says something.
        if self._is_storage or cell in _OFF:
            return self._is_storage
        return self._is_feature or (self._counts_groups and cell[0].isdecimal()) or bool(_SETTING.fullmatch(cell))
