"""The order of the template parameters of CK's device operations, by what each means to a spec.

`_` is one that ckgen derives, such as a vector width or a thread cluster, and `_*7` is seven of them. Those after `|`
have defaults.
"""

from typing import NamedTuple


class DeviceOp(NamedTuple):
    unit: str
    parameters: tuple[str, ...]
    required: int


def _op(unit: str, *groups: str) -> DeviceOp:
    names: list[str] = []
    for word in " ".join(groups).split():
        name, _, count = word.partition("*")
        names += [name] * int(count or 1)
    required = names.index("|") if "|" in names else len(names)
    return DeviceOp(unit, tuple(name for name in names if name != "|"), required)


_OPERATIONS = "AElementwiseOperation BElementwiseOperation CElementwiseOperation"
# What is computed. Each but the batched one goes on with GemmSpec.
_TYPES_FIRST = f"ADataType BDataType CDataType AccDataType ALayout BLayout CLayout {_OPERATIONS}"
_LAYOUTS_FIRST = f"ALayout BLayout CLayout ADataType BDataType CDataType AccDataType _ {_OPERATIONS} _"
_WITH_DS = "ALayout BLayout _ CLayout ADataType BDataType"
_MULTIPLE_D = f"{_WITH_DS} AccDataType _ DsDataType CDataType {_OPERATIONS} _"
_MULTIPLE_D_DL = f"{_WITH_DS} AccDataType DsDataType CDataType {_OPERATIONS} _"
_MULTIPLE_D_V3 = f"{_WITH_DS} DsDataType CDataType AccDataType _ {_OPERATIONS} _"

# The tile.
_BLOCK = "BlockSize MPerBlock NPerBlock"
_WAVE = "MPerXDL NPerXDL MXdlPerWave NXdlPerWave"
_K0_TILE = f"{_BLOCK} K0PerBlock K1 {_WAVE}"
_K_TILE = f"{_BLOCK} KPerBlock _*2 {_WAVE}"
_WMMA_TILE = f"{_BLOCK} KPerBlock _ {_WAVE}"
_DL_TILE = f"{_BLOCK} K0PerBlock K1 _*3 ThreadClusterM ThreadClusterN _*17 | _"

# The transfers of A, B and C.
_THREADWISE, _SHUFFLED, _DIRECT = "_*16", "_*18", "_*14"

_PREFETCH = "NumGemmKPrefetchStage"
_CLASSIC = f"{_PREFETCH} {_K_TILE} {_SHUFFLED}"
_UNIVERSAL = f"{_K_TILE} {_SHUFFLED} | _ BlkGemmPipelineVer"
_COMPUTE = "ComputeTypeA ComputeTypeB"

DEVICE_OPS = {
    "DeviceGemmXdl": _op("mfma", _TYPES_FIRST, "_", _K0_TILE, _THREADWISE, f"| {_PREFETCH} _*2"),
    "DeviceGemm_Xdl_CShuffle": _op("mfma", _LAYOUTS_FIRST, _CLASSIC, "| _*2", _COMPUTE),
    "DeviceGemm_Xdl_CShuffleV2": _op("mfma", _LAYOUTS_FIRST, _CLASSIC, "| _*2", _COMPUTE),
    "DeviceGemm_Xdl_CShuffleV3": _op("mfma", _LAYOUTS_FIRST, _UNIVERSAL, _COMPUTE, "PermuteA PermuteB"),
    "DeviceGemm_Xdl_CShuffleV3R1": _op("mfma", _MULTIPLE_D_V3, _UNIVERSAL, "_", _COMPUTE),
    "DeviceGemm_Xdl_CShuffle_Streamk_V3": _op("mfma", _LAYOUTS_FIRST, _UNIVERSAL, _COMPUTE),
    "DeviceGemm_Xdl_CShuffle_LdsDirectLoad": _op(
        "mfma", _LAYOUTS_FIRST, _PREFETCH, _K_TILE, _DIRECT, "| _*2 ComputeTypeA"
    ),
    "DeviceGemmXdlSplitKCShuffle": _op("mfma", _TYPES_FIRST, "_", _K0_TILE, _SHUFFLED, "| ComputeTypeA _*4"),
    "DeviceGemmXdlSplitKCShuffle_LdsDirectLoad": _op(
        "mfma", _TYPES_FIRST, "_", _PREFETCH, _K0_TILE, _DIRECT, "| ComputeTypeA _*2"
    ),
    "DeviceGemmXdlStreamK": _op("mfma", _TYPES_FIRST, _K0_TILE, _SHUFFLED),
    "DeviceGemmWmma_CShuffle": _op("wmma", _LAYOUTS_FIRST, _PREFETCH, _WMMA_TILE, _SHUFFLED, "| _*2"),
    "DeviceGemmDpp": _op("dpp", _TYPES_FIRST, "_", _K_TILE, _THREADWISE, f"| {_PREFETCH} _"),
    "DeviceGemmDl": _op("fma", _TYPES_FIRST, "_", _DL_TILE),
    "DeviceBatchedGemmXdl": _op("mfma", _TYPES_FIRST, _K0_TILE, _THREADWISE, f"| {_PREFETCH} _*2"),
    "DeviceBatchedGemmMultiD_Xdl": _op("mfma", _MULTIPLE_D, _CLASSIC, "| _"),
    "DeviceBatchedGemmMultiD_Xdl_CShuffle_V3": _op("mfma", _MULTIPLE_D_V3, _UNIVERSAL, _COMPUTE, "_*2"),
    "DeviceBatchedGemmMultipleD_Dl": _op("fma", _MULTIPLE_D_DL, _DL_TILE),
    "DeviceGemmMultipleD_Xdl_CShuffle": _op("mfma", _MULTIPLE_D, _CLASSIC, "| _*2 ComputeTypeA"),
    "DeviceGemmMultipleD_Xdl_CShuffle_LdsDirectLoad": _op(
        "mfma", _MULTIPLE_D, _PREFETCH, _K_TILE, _DIRECT, "| _*2 ComputeTypeA"
    ),
    "DeviceGemmMultiD_Xdl_CShuffle_V3": _op("mfma", _MULTIPLE_D_V3, _UNIVERSAL, _COMPUTE, "_*2"),
    "DeviceGemmMultipleD_Wmma_CShuffle": _op("wmma", _MULTIPLE_D, _PREFETCH, _WMMA_TILE, _SHUFFLED, "| _*2"),
    "DeviceGemmMultipleD_Dl": _op("fma", _MULTIPLE_D_DL, _DL_TILE),
    "DeviceGroupedGemm_Xdl": _op("mfma", _MULTIPLE_D, _CLASSIC, "| _"),
    "DeviceGroupedGemm_Xdl_Fixed_NK": _op("mfma", _MULTIPLE_D, _CLASSIC, "| _*2 ComputeTypeA _*2"),
    "DeviceGroupedGemmXdlSplitKCShuffle": _op("mfma", _MULTIPLE_D, _CLASSIC, "| _*3"),
    "DeviceGroupedGemmMultipleDSplitKXdlCShuffleTwoStage": _op("mfma", _MULTIPLE_D, _CLASSIC, "| _*2 ComputeTypeA _"),
    "DeviceGroupedGemmMultipleDXdlCShuffleTileLoop": _op("mfma", _MULTIPLE_D, _PREFETCH, _UNIVERSAL, _COMPUTE),
    "DeviceGroupedGemmMultipleD_Dl": _op("fma", _MULTIPLE_D_DL, _DL_TILE),
}
