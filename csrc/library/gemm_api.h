// The public GEMM functions. Each is defined for 32-bit sizes, and with the suffix _64 for 64-bit ones.
#pragma once

#include "library/gemm_request.h"

namespace ckgen::library {

extern "C" {
#pragma GCC visibility push(default)

#define CKGEN_TYPED_GEMM(gemm, T, type, suffix, Int)                                                                   \
  ckgen_status ckgen_##gemm##suffix(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, Int m, Int n, \
                                    Int k, const T* alpha, const T* A, Int lda, const T* B, Int ldb, const T* beta,    \
                                    T* C, Int ldc) {                                                                   \
    const Operand a{A, type, lda}, b{B, type, ldb}, c{C, type, ldc};                                                   \
    const GemmRequest<Gemm> request{handle, transA, transB, m, n, k, 1, alpha, beta, a, b, c, c, type};                \
    return request.run(#gemm);                                                                                         \
  }                                                                                                                    \
  ckgen_status ckgen_##gemm##_batched##suffix(                                                                         \
      ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, Int m, Int n, Int k, const T* alpha,        \
      const T* const A[], Int lda, const T* const B[], Int ldb, const T* beta, T* const C[], Int ldc, Int batch) {     \
    const Operand a{A, type, lda}, b{B, type, ldb}, c{C, type, ldc};                                                   \
    const GemmRequest<GroupedGemm> request{handle, transA, transB, m, n, k, batch, alpha, beta, a, b, c, c, type};     \
    return request.run(#gemm "_batched");                                                                              \
  }                                                                                                                    \
  ckgen_status ckgen_##gemm##_strided_batched##suffix(                                                                 \
      ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, Int m, Int n, Int k, const T* alpha,        \
      const T* A, Int lda, ckgen_stride stride_a, const T* B, Int ldb, ckgen_stride stride_b, const T* beta, T* C,     \
      Int ldc, ckgen_stride stride_c, Int batch) {                                                                     \
    const Operand a{A, type, lda, stride_a}, b{B, type, ldb, stride_b}, c{C, type, ldc, stride_c};                     \
    const GemmRequest<Gemm> request{handle, transA, transB, m, n, k, batch, alpha, beta, a, b, c, c, type};            \
    return request.run(#gemm "_strided_batched");                                                                      \
  }

#define CKGEN_GEMM(suffix, Int)                                                                                       \
  CKGEN_TYPED_GEMM(hgemm, ckgen_half, ckgen_datatype_f16_r, suffix, Int)                                              \
  CKGEN_TYPED_GEMM(sgemm, float, ckgen_datatype_f32_r, suffix, Int)                                                   \
  CKGEN_TYPED_GEMM(dgemm, double, ckgen_datatype_f64_r, suffix, Int)                                                  \
  ckgen_status ckgen_gemm_ex##suffix(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, Int m,      \
                                     Int n, Int k, const void* alpha, const void* A, ckgen_datatype a_type, Int lda,  \
                                     const void* B, ckgen_datatype b_type, Int ldb, const void* beta, const void* C,  \
                                     ckgen_datatype c_type, Int ldc, void* D, ckgen_datatype d_type, Int ldd,         \
                                     ckgen_datatype type, ckgen_gemm_algo algo, int32_t index, uint32_t flags) {      \
    const Operand a{A, a_type, lda}, b{B, b_type, ldb}, c{C, c_type, ldc}, d{D, d_type, ldd};                         \
    const GemmRequest<Gemm> request{handle, transA, transB, m, n,    k,    1,     alpha, beta,                        \
                                    a,      b,      c,      d, type, algo, index, flags};                             \
    return request.run("gemm_ex");                                                                                    \
  }                                                                                                                   \
  ckgen_status ckgen_gemm_batched_ex##suffix(                                                                         \
      ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, Int m, Int n, Int k, const void* alpha,    \
      const void* A, ckgen_datatype a_type, Int lda, const void* B, ckgen_datatype b_type, Int ldb, const void* beta, \
      const void* C, ckgen_datatype c_type, Int ldc, void* D, ckgen_datatype d_type, Int ldd, Int batch,              \
      ckgen_datatype type, ckgen_gemm_algo algo, int32_t index, uint32_t flags) {                                     \
    const Operand a{A, a_type, lda}, b{B, b_type, ldb}, c{C, c_type, ldc}, d{D, d_type, ldd};                         \
    const GemmRequest<GroupedGemm> request{handle, transA, transB, m, n,    k,    batch, alpha, beta,                 \
                                           a,      b,      c,      d, type, algo, index, flags};                      \
    return request.run("gemm_batched_ex");                                                                            \
  }                                                                                                                   \
  ckgen_status ckgen_gemm_strided_batched_ex##suffix(                                                                 \
      ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, Int m, Int n, Int k, const void* alpha,    \
      const void* A, ckgen_datatype a_type, Int lda, ckgen_stride stride_a, const void* B, ckgen_datatype b_type,     \
      Int ldb, ckgen_stride stride_b, const void* beta, const void* C, ckgen_datatype c_type, Int ldc,                \
      ckgen_stride stride_c, void* D, ckgen_datatype d_type, Int ldd, ckgen_stride stride_d, Int batch,               \
      ckgen_datatype type, ckgen_gemm_algo algo, int32_t index, uint32_t flags) {                                     \
    const Operand a{A, a_type, lda, stride_a}, b{B, b_type, ldb, stride_b};                                           \
    const Operand c{C, c_type, ldc, stride_c}, d{D, d_type, ldd, stride_d};                                           \
    const GemmRequest<Gemm> request{handle, transA, transB, m, n,    k,    batch, alpha, beta,                        \
                                    a,      b,      c,      d, type, algo, index, flags};                             \
    return request.run("gemm_strided_batched_ex");                                                                    \
  }

CKGEN_GEMM(, ckgen_int)
CKGEN_GEMM(_64, int64_t)

ckgen_status ckgen_gemm_strided_batched_ex_get_solutions(
    ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m, ckgen_int n, ckgen_int k,
    const void* alpha, const void* A, ckgen_datatype a_type, ckgen_int lda, ckgen_stride stride_a, const void* B,
    ckgen_datatype b_type, ckgen_int ldb, ckgen_stride stride_b, const void* beta, const void* C, ckgen_datatype c_type,
    ckgen_int ldc, ckgen_stride stride_c, void* D, ckgen_datatype d_type, ckgen_int ldd, ckgen_stride stride_d,
    ckgen_int batch, ckgen_datatype compute_type, ckgen_gemm_algo, uint32_t, ckgen_int* list_array,
    ckgen_int* list_size) {
  const Operand a{A, a_type, lda, stride_a}, b{B, b_type, ldb, stride_b};
  const Operand c{C, c_type, ldc, stride_c}, d{D, d_type, ldd, stride_d};
  return GemmRequest<Gemm>{handle, transA, transB, m, n, k, batch, alpha, beta, a, b, c, d, compute_type}
      .list_solutions(list_array, list_size);
}

ckgen_status ckgen_gemm_batched_ex_get_solutions(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                                 ckgen_int m, ckgen_int n, ckgen_int k, const void* alpha,
                                                 const void* A, ckgen_datatype a_type, ckgen_int lda, const void* B,
                                                 ckgen_datatype b_type, ckgen_int ldb, const void* beta, const void* C,
                                                 ckgen_datatype c_type, ckgen_int ldc, void* D, ckgen_datatype d_type,
                                                 ckgen_int ldd, ckgen_int batch, ckgen_datatype type, ckgen_gemm_algo,
                                                 uint32_t, ckgen_int* list_array, ckgen_int* list_size) {
  const Operand a{A, a_type, lda}, b{B, b_type, ldb}, c{C, c_type, ldc}, d{D, d_type, ldd};
  const GemmRequest<GroupedGemm> request{handle, transA, transB, m, n, k, batch, alpha, beta, a, b, c, d, type};
  return request.list_solutions(list_array, list_size);
}

#pragma GCC visibility pop
}  // extern "C"
}  // namespace ckgen::library
