# Each tile here is the cost model's best for some class of shapes. `ckgen tune` looks between them.

# Large, with a long K.
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: 128x256x64
cluster: 2x1
---
# Large: one warpgroup stores while the other multiplies. Neighbouring clusters share B in the cache, so it is
# usually A that a cluster should share.
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [128x128x64, 128x160x64]
cluster: 1x2
schedule: pingpong
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: 192x96x64
schedule: pingpong
---
# Large, but with few rows or bound by the stores.
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [128x160x64, 64x256x64]
cluster: 2x1
schedule: pingpong
---
# Medium and small, where the tile that fills the most compute units wins.
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [192x128x64, 192x64x64, 128x192x64, 128x128x64, 128x96x64, 128x64x64, 64x64x128]
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: 128x64x64
cluster: 1x2
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [192x192x64, 128x128x64]
cluster: 2x1
---
# Lines that straddle the cache's sectors take twice the requests, so more blocks share them.
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: 128x128x64
cluster: 2x2
---
# Up to 32 rows.
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [32x64x128, 16x64x256]
---
# Small or batched. With few stages several blocks share a compute unit, and the next launch starts early.
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: 64x64x64
stages: [3, 5]
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: 64x128x64
stages: 3
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [16x64x128, 64x16x128, 128x16x64]
stages: 4
---
# These instructions want K contiguous. In other layouts the plan first transposes what it must.
op: gemm
target: hopper
pipeline: wgmma
dtype: i8
tile: 128x256x128
cluster: 2x1
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f8e4m3, f8e5m2]
tile: 256x128x128
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f8e4m3, f8e5m2]
layout: RCR
tile: 128x192x128
cluster: 2x1
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f8e4m3, f8e5m2]
layout: RCR
tile: [256x128x128, 128x128x128]
cluster: 1x2
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [i8, f8e4m3, f8e5m2]
layout: RCR
tile: [128x64x128, 64x64x256, 16x64x256]
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f8e4m3, f8e5m2]
layout: RCR
tile: 16x64x256
stages: 4
---
op: gemm
target: hopper
pipeline: wgmma
dtype: i8
layout: RCR
tile: 128x128x128
cluster: 1x2
schedule: pingpong
---
op: gemm
target: hopper
pipeline: wgmma
dtype: tf32
tile: 256x128x32
cluster: 1x2
---
op: gemm
target: hopper
pipeline: wgmma
dtype: tf32
tile: [128x128x32, 64x64x64]
---
op: gemm
target: hopper
pipeline: wgmma
dtype: tf32
tile: 64x64x32
stages: 4
