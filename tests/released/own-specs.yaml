# Specs as a user of release 0.1.0 wrote them: every key, and the other spellings.
op: gemm
dtype: half
layout: {a: Row, b: Col}
tile: {m: [64, 128], n: 128, k: 32}
---
op: gemm
dtype: {a: i8, b: i8, c: bf16, d0: f32, d1: f32, d2: bf16}
layout: RCR
tile: 128 x 128 x 64
epilogue: [acc * d0 * d1 + d2, "max(acc * d0 * d1 + d2, 0)"]
target: [gfx942, hopper]
---
op: gemm
dtype: {a: bf16, c: f32}
layout: RRC
tile: 64x64x32
epilogue: ["gelu(acc + d0)", "silu(acc) * d0", "clamp(acc ** 2, -1, 1.5) / 3", "tanh(acc) - sigmoid(min(acc, d0))"]
target: rdna3
---
op: gemm
dtype: FP16
layout: CRR
tile: 64x64x32
instruction: [32x32x8, v_mfma_f32_16x16x16f16, fma]
waves: 2x1
stages: 1
vector: [2, 8]
swizzle: none
target: cdna2
---
op: gemm
pipeline: wgmma
dtype: bf16
layout: RCR
tile: 128x128x64
cluster: [1x1, 2x2]
schedule: [together, alternate]
---
op: gemm
pipeline: [tiny, skinny, pingpong, tma]
dtype: [f32, bf16]
layout: RCR
tile: [16x16x32, 128x64x32]
target: [gfx950, gfx1201, sm90a]
---
op: trsm
dtype: f64
tile: 32x32
