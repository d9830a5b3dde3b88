op: gemm
pipeline: pingpong
target: [cdna2, cdna3, cdna4]
dtype: [f16, bf16]
tile: [256x256x64, 128x128x64]
---
op: gemm
pipeline: pingpong
target: cdna4
dtype: [f16, bf16]
layout: [RRR, RCR]
tile: 256x256x64
stages: 1
---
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
op: gemm
pipeline: pingpong
target: cdna4
dtype: [f8e4m3, f8e5m2]
layout: [RRR, RCR]
tile: 256x256x128
---
op: gemm
target: [cdna2, cdna3, cdna4, rdna3, rdna4]
dtype: [f16, bf16]
tile: 64x64x64
---
op: gemm
target: [rdna3, rdna4]
dtype: [f16, bf16]
tile: [256x128x32, 128x128x32]
---
op: gemm
target: [cdna2, cdna3, cdna4]
dtype: f32
tile: 128x128x32
---
op: gemm
target: cdna3
dtype: tf32
tile: 128x128x32
---
op: gemm
target: [rdna3, rdna4]
dtype: f32
tile: 128x64x16
---
op: gemm
target: [cdna2, cdna3, cdna4]
dtype: f64
tile: 128x64x16
---
op: gemm
target: [rdna3, rdna4]
dtype: f64
tile: 64x64x16
---
op: gemm
target: [cdna2, cdna3, cdna4, rdna3, rdna4]
dtype: i8
tile: 128x128x64
---
op: gemm
target: cdna3
dtype: [f8e4m3fnuz, f8e5m2fnuz]
tile: 128x128x64
---
op: gemm
target: [cdna4, rdna4]
dtype: [f8e4m3, f8e5m2]
tile: 128x128x64
---
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 32x32x32
target: [cdna2, cdna3, cdna4, rdna4, hopper]
---
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 32x32x16
target: rdna3
---
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 16x16x16
stages: 4
target: hopper
---
op: gemm
pipeline: tiny
dtype: [f16, bf16]
tile: 16x16x16
target: [cdna2, cdna3, rdna3, rdna4]
---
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
op: gemm
pipeline: skinny
dtype: [f16, bf16]
layout: RCR
tile: 16x16x128
---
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
dtype: [i8, f8e4m3, f8e5m2]
tile: 64x64x64
---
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
op: gemm
target: hopper
pipeline: tma
dtype: f32
tile: 128x64x32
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
tile: [64x64x16, 32x64x16]
waves: 2x2
stages: 4
---

op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: 128x256x64
cluster: 2x1
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [128x128x64, 128x160x64]
cluster: 1x2
schedule: alternate
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [128x160x64, 64x256x64]
cluster: 2x1
schedule: alternate
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [208x128x64, 192x64x64, 128x192x64, 128x128x64, 128x96x64, 128x64x64, 64x80x128, 64x64x128]
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: 64x96x64
cluster: 1x2
---
op: gemm
target: hopper
pipeline: wgmma
dtype: [f16, bf16]
tile: [32x64x128, 16x64x256]
---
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
tile: 16x64x128
stages: 4
---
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
dtype: [i8, f8e4m3, f8e5m2]
layout: RCR
tile: [128x64x128, 64x64x256, 16x64x256]
---
op: gemm
target: hopper
pipeline: wgmma
dtype: i8
layout: RCR
tile: 128x128x128
cluster: 1x2
schedule: alternate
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
op: trsm
target: [cdna2, cdna3, cdna4, rdna3, rdna4]
dtype: [f32, f64]
tile: 32x64
waves: 2x2
---
op: trsm
target: hopper
dtype: f32
tile: 64x64
waves: 1x2
---
op: trsm
target: hopper
dtype: f64
tile: [32x64, 64x64]
---
op: trsm
target: hopper
dtype: [f32, f64]
tile: 64x32
waves: 4x1
---
op: trsm
dtype: [f32, f64]
pipeline: tiny
tile: [8x8, 32x32]
---
op: trsm
dtype: [f32, f64]
pipeline: vector
