# Large and medium problems on CDNA. Eight waves share the large tile, and two blocks of four the medium one.
op: gemm
pipeline: pingpong
target: [cdna2, cdna3, cdna4]
dtype: [f16, bf16]
tile: [256x256x64, 128x128x64]
---
# Direct copies need lines that start on a whole word. Through registers, an odd leading dimension is prefetched too.
op: gemm
pipeline: pingpong
target: cdna4
dtype: [f16, bf16]
layout: [RRR, RCR]
tile: 256x256x64
stages: 1
---
# Quantised weights are stored along K or along N, beside row-major activations.
op: gemm
pipeline: pingpong
target: [cdna2, cdna3, cdna4]
dtype: i8
layout: [RRR, RCR]
tile: 256x256x128
---
op: gemm
pipeline: pingpong
target: cdna3
dtype: [f8e4m3fnuz, f8e5m2fnuz]
layout: [RRR, RCR]
tile: 256x256x128
---
# This instruction has twice the rate of the default one.
op: gemm
pipeline: pingpong
target: cdna4
dtype: [f8e4m3, f8e5m2]
layout: [RRR, RCR]
tile: 256x256x128
instruction: 16x16x128
