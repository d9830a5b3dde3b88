# A call gives each of these its own scales, and its own stored type of the same width. Each kind has a tile for
# prefill and one for decode. With 64 KiB of LDS, a 128x128 tile would leave each SIMD of CDNA one wave. So there the
# first has eight.
# Block-scaled fp8.
op: gemm
target: cdna3
dtype: f8e4m3fnuz
scales: {a: 1x128, b: 128x128}
layout: RCR
tile: [128x256x128, 16x64x256]
---
op: gemm
target: cdna4
dtype: f8e4m3
scales: {a: 1x128, b: 128x128}
instruction: 16x16x128
layout: RCR
tile: [128x128x128, 16x64x256]
---
op: gemm
target: rdna4
dtype: f8e4m3
scales: {a: 1x128, b: 128x128}
layout: RCR
tile: [128x128x128, 16x64x256]
---
# Weights of four bits.
op: gemm
target: [cdna2, cdna3]
dtype: {a: [f16, bf16], b: u4}
scales: {b: 1x128}
layout: RCR
tile: [128x256x64, 16x64x128]
---
op: gemm
target: [cdna4, rdna3, rdna4]
dtype: {a: [f16, bf16], b: u4}
scales: {b: 1x128}
layout: RCR
tile: [128x128x64, 16x64x128]
stages: 1
---
# MX on the instruction that takes its scales. These serve fp8 too, in either operand, with half the K.
op: gemm
target: cdna4
dtype: f4e2m1
scales: mx
layout: RCR
tile: [128x128x256, 16x64x512]
stages: 1
