# The staged pipeline takes every size, stride and alignment, and needs no workspace.
op: gemm
target: hopper
dtype: [f16, bf16]
tile: 64x64x32
---
op: gemm
target: hopper
dtype: [f32, tf32, f64]
tile: 64x64x16
---
op: gemm
target: hopper
dtype: tf32
tile: 64x64x32
---
op: gemm
target: hopper
dtype: [i8, f8e4m3, f8e5m2]
tile: 64x64x64
---
# A thin K or few columns, of which a larger tile would be mostly padding.
op: gemm
target: hopper
dtype: f32
tile: [64x64x8, 128x16x8, 32x32x16]
