# Experts' weights with K contiguous, and their gradient. Any other pipeline, type or layout runs the grouped form of
# its dense instances.
op: grouped_gemm
pipeline: multistage
target: [cdna3, cdna4]
dtype: bf16
layout: RCR
tile: [16x64x128, 32x64x128, 64x64x64]
---
op: grouped_gemm
pipeline: pingpong
target: [cdna2, cdna3, cdna4]
dtype: bf16
layout: RCR
tile: [256x256x64, 128x128x64]
---
op: grouped_gemm
groups: k
pipeline: pingpong
target: [cdna2, cdna3, cdna4]
dtype: bf16
layout: CRR
tile: [256x256x64, 128x128x64]
---
op: grouped_gemm
target: [rdna3, rdna4]
dtype: bf16
layout: RCR
tile: [128x128x32, 64x64x64]
---
op: grouped_gemm
groups: k
target: [rdna3, rdna4]
dtype: bf16
layout: CRR
tile: [128x128x32, 64x64x64]
