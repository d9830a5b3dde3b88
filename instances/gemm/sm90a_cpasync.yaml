# Short calls, and operands that TMA cannot read. Few stages let many blocks share a compute unit, and suit a short K.
op: gemm
target: hopper
pipeline: cpasync
dtype: [f16, bf16]
tile: [64x32x64, 64x64x64]
stages: 2
---
op: gemm
target: hopper
pipeline: cpasync
dtype: [f16, bf16]
tile: [64x128x64, 128x128x64]
stages: 3
---
op: gemm
target: hopper
pipeline: cpasync
dtype: [f16, bf16]
tile: [64x16x64, 64x64x64]
stages: 4
---
# A few tiles with a longer K, all of which is then in flight at once.
op: gemm
target: hopper
pipeline: cpasync
dtype: [f16, bf16]
tile: 64x16x64
stages: 12
---
# Its copies transpose a tf32 operand, which saves the repack.
op: gemm
target: hopper
pipeline: cpasync
dtype: tf32
tile: [64x32x32, 64x64x32]
stages: 4
---
op: gemm
target: hopper
pipeline: cpasync
dtype: tf32
tile: 128x128x32
stages: 3
