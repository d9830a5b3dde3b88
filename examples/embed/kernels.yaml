# A linear layer with a bias and a ReLU, in two tiles.
op: gemm
dtype: f32
layout: RCR
tile: [16x32x16, 32x32x16]
epilogue: relu(acc + d0)
