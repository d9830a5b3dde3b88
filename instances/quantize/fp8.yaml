# Each takes rows and blocks. A call that asks for another fp8 type gets the same instance with that output.
op: quantize
dtype: [f16, bf16, f32]
target: [cdna3, cdna4, rdna4, hopper]
