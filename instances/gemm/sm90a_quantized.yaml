# A call gives each of these its own scales, and its own stored type of the same width.
# Block-scaled fp8. A run's sums lie beside the accumulators, which bounds the tile.
op: gemm
target: hopper
pipeline: wgmma
dtype: f8e4m3
scales: {a: 1x128, b: 128x128}
layout: RCR
tile: [256x128x128, 128x64x128, 64x128x128, 64x64x256, 64x32x256]
---
op: gemm
target: hopper
pipeline: wgmma
dtype: f8e4m3
scales: {a: 1x128, b: 128x128}
layout: RCR
tile: [256x128x128, 128x128x128]
cluster: 1x2
---
# With few stages, two blocks share a unit.
op: gemm
target: hopper
pipeline: wgmma
dtype: f8e4m3
scales: {a: 1x128, b: 128x128}
layout: RCR
tile: [64x64x128, 16x64x256]
stages: 4
---
# Weights of four bits. For few rows, three blocks share a unit, and convert and multiply in turn.
op: gemm
target: hopper
pipeline: wgmma
dtype: {a: [f16, bf16], b: u4}
scales: {b: 1x128}
layout: RCR
tile: 16x64x256
stages: 3
---
op: gemm
target: hopper
pipeline: wgmma
dtype: {a: [f16, bf16], b: u4}
scales: {b: 1x128}
layout: RCR
tile: [16x256x256, 32x128x256, 64x128x128, 64x192x128, 64x256x128, 96x128x128, 128x128x128]
---
# Weights of eight bits, whose scales the epilogue applies.
op: gemm
target: hopper
pipeline: wgmma
dtype: {a: [f16, bf16], b: i8}
layout: RCR
tile: [16x128x128, 64x128x128, 256x128x64]
