# Any other pipeline, type or layout runs the grouped form of its dense instances.

# Decoding: a few rows for each expert, computed transposed.
op: grouped_gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: [RCR, RRR]
tile: [16x64x128, 16x128x64, 32x128x128]
---
# Prefill. A group's tiles are too few for clusters to pay.
op: grouped_gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: [RCR, RRR]
tile: [128x128x64, 128x160x64]
schedule: pingpong
---
# With a long K.
op: grouped_gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: [RCR, RRR]
tile: 128x256x64
---
# The weights' gradient, whose short K leaves much to the stores.
op: grouped_gemm
groups: k
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: CRR
tile: 128x128x64
cluster: 1x2
schedule: pingpong
---
op: grouped_gemm
groups: k
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
layout: CRR
tile: 128x256x64
