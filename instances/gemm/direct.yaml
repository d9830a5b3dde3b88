# Work that is bound by memory, on every target: batches of tiny matrices, and a few rows times a large one.
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 32x32x32
target: [cdna2, cdna3, cdna4, rdna4, hopper]
---
# There a lane holds all the K of its row.
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 32x32x16
target: rdna3
---
# Four matrices to a wave share the work of finding them.
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 16x16x16
stages: 4
target: hopper
---
# A few rows by many columns, with a short K.
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 16x64x16
target: hopper
---
op: gemm
pipeline: tiny
dtype: f32
tile: 16x64x4
target: hopper
---
# Vectors times matrices, with a short K.
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 1x128x8
instruction: fma
target: hopper
---
# AMD's scalar unit does that work on the side, and has no registers to spare for a loop over matrices.
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 16x16x16
target: [cdna2, cdna3, rdna3, rdna4]
---
# Its instruction takes 32 of K.
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 16x16x32
target: cdna4
---
op: gemm
pipeline: tiny
dtype: [f32, f64]
tile: 16x16x16
---
# A layer's weights, with K contiguous, times up to 16 tokens.
op: gemm
pipeline: skinny
dtype: [f16, bf16]
layout: RCR
tile: 16x16x128
---
# Small problems in any layout and at any alignment, which then need no tensor map and no repack.
op: gemm
pipeline: skinny
dtype: [f16, bf16]
tile: 16x16x32
waves: 4x1
target: hopper
---
op: gemm
pipeline: skinny
dtype: [f32, tf32, f64]
tile: 16x16x16
target: hopper
