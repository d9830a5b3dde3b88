# Any other pipeline, type or layout runs the grouped form of its dense instances.

# Decoding: a few rows for each expert, computed transposed.
op: grouped_gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: [RCR, RRR]
tile: [16x64x256, 32x128x128]
---
op: grouped_gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: [RCR, RRR]
tile: 64x256x64
---
# Prefill. A cluster lies across, so that a group's end wastes no more than one tile.
op: grouped_gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: [RCR, RRR]
tile: 128x256x64
cluster: 1x2
---
# The weights' gradient, whose short K leaves much to the stores.
op: grouped_gemm
groups: k
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: CRR
tile: 128x256x64
cluster: 2x1
---
op: grouped_gemm
groups: k
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: CRR
tile: 128x128x64
cluster: 1x2
schedule: pingpong
