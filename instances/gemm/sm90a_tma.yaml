# Large.
op: gemm
target: hopper
pipeline: tma
dtype: f32
tile: 256x128x32
---
op: gemm
target: hopper
pipeline: tma
dtype: f64
tile: [128x128x16, 128x64x16]
---
# The rest: one warpgroup and few stages, so that two blocks share a compute unit.
op: gemm
target: hopper
pipeline: tma
dtype: f32
tile: [128x64x32, 128x32x32]
waves: 4x1
stages: 4
---
op: gemm
target: hopper
pipeline: tma
dtype: f32
tile: [64x128x32, 64x64x32]
waves: 2x2
stages: 4
---
op: gemm
target: hopper
pipeline: tma
dtype: f32
tile: [48x128x32, 32x128x32, 16x128x32]
stages: 4
---
op: gemm
target: hopper
pipeline: tma
dtype: f64
tile: [64x64x16, 32x64x16, 32x32x16]
waves: 2x2
stages: 4
---
op: gemm
target: hopper
pipeline: tma
dtype: f64
tile: 128x16x16
waves: 4x1
stages: 4
