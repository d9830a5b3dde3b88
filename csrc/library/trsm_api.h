// The public TRSM functions. As in rocBLAS, the typed ones also have a form for 64-bit sizes.
#pragma once

#include "library/trsm_request.h"

namespace ckgen::library {

extern "C" {
#pragma GCC visibility push(default)

#define CKGEN_TYPED_TRSM(trsm, T, type, suffix, Int)                                                                   \
  ckgen_status ckgen_##trsm##suffix(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation trans,      \
                                    ckgen_diagonal diag, Int m, Int n, const T* alpha, const T* A, Int lda, T* B,      \
                                    Int ldb) {                                                                         \
    const Operand a{A, type, lda}, b{B, type, ldb};                                                                    \
    return TrsmRequest{handle, side, uplo, trans, diag, m, n, 1, alpha, a, b, false}.run(#trsm);                       \
  }                                                                                                                    \
  ckgen_status ckgen_##trsm##_batched##suffix(                                                                         \
      ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation trans, ckgen_diagonal diag, Int m, Int n, \
      const T* alpha, const T* const A[], Int lda, T* const B[], Int ldb, Int batch) {                                 \
    const Operand a{A, type, lda, 1}, b{B, type, ldb, 1};                                                              \
    const TrsmRequest request{handle, side, uplo, trans, diag, m, n, batch, alpha, a, b, true};                        \
    return request.run(#trsm "_batched", kSame<Int, ckgen_int>);                                                       \
  }                                                                                                                    \
  ckgen_status ckgen_##trsm##_strided_batched##suffix(                                                                 \
      ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation trans, ckgen_diagonal diag, Int m, Int n, \
      const T* alpha, const T* A, Int lda, ckgen_stride stride_a, T* B, Int ldb, ckgen_stride stride_b, Int batch) {   \
    const Operand a{A, type, lda, stride_a}, b{B, type, ldb, stride_b};                                                \
    const TrsmRequest request{handle, side, uplo, trans, diag, m, n, batch, alpha, a, b, false};                       \
    return request.run(#trsm "_strided_batched", kSame<Int, ckgen_int>);                                               \
  }

CKGEN_TYPED_TRSM(strsm, float, ckgen_datatype_f32_r, , ckgen_int)
CKGEN_TYPED_TRSM(dtrsm, double, ckgen_datatype_f64_r, , ckgen_int)
CKGEN_TYPED_TRSM(strsm, float, ckgen_datatype_f32_r, _64, int64_t)
CKGEN_TYPED_TRSM(dtrsm, double, ckgen_datatype_f64_r, _64, int64_t)

ckgen_status ckgen_trsm_ex(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation trans,
                           ckgen_diagonal diag, ckgen_int m, ckgen_int n, const void* alpha, const void* A,
                           ckgen_int lda, void* B, ckgen_int ldb, const void* invA, ckgen_int invA_size,
                           ckgen_datatype type) {
  const Operand a{A, type, lda}, b{B, type, ldb};
  return TrsmRequest{handle, side, uplo, trans, diag, m, n, 1, alpha, a, b, false, invA, invA_size}.run("trsm_ex");
}

ckgen_status ckgen_trsm_batched_ex(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation trans,
                                   ckgen_diagonal diag, ckgen_int m, ckgen_int n, const void* alpha, const void* A,
                                   ckgen_int lda, void* B, ckgen_int ldb, ckgen_int batch, const void* invA,
                                   ckgen_int invA_size, ckgen_datatype type) {
  const Operand a{A, type, lda, 1}, b{B, type, ldb, 1};
  const TrsmRequest request{handle, side, uplo, trans, diag, m, n, batch, alpha, a, b, true, invA, invA_size, 1};
  return request.run("trsm_batched_ex", true);
}

ckgen_status ckgen_trsm_strided_batched_ex(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation trans,
                                           ckgen_diagonal diag, ckgen_int m, ckgen_int n, const void* alpha,
                                           const void* A, ckgen_int lda, ckgen_stride stride_a, void* B, ckgen_int ldb,
                                           ckgen_stride stride_b, ckgen_int batch, const void* invA, ckgen_int size,
                                           ckgen_stride stride, ckgen_datatype type) {
  const Operand a{A, type, lda, stride_a}, b{B, type, ldb, stride_b};
  const TrsmRequest request{handle, side, uplo, trans, diag, m, n, batch, alpha, a, b, false, invA, size, stride};
  return request.run("trsm_strided_batched_ex");
}

#pragma GCC visibility pop
}  // extern "C"
}  // namespace ckgen::library
