/* ckgen's kernels behind rocBLAS's interface: the same arguments in the same order, column-major matrices, and the
 * same numbers for enums and statuses. Give each thread a handle of its own. */
#ifndef CKGEN_H
#define CKGEN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct ckgen_handle_* ckgen_handle;
typedef int32_t ckgen_int;
typedef int64_t ckgen_stride;
typedef struct ckgen_half {
  uint16_t data;
} ckgen_half;
typedef struct ckgen_bfloat16 {
  uint16_t data;
} ckgen_bfloat16;

typedef enum ckgen_status_ {
  ckgen_status_success = 0,
  ckgen_status_invalid_handle = 1,
  ckgen_status_not_implemented = 2,
  ckgen_status_invalid_pointer = 3,
  ckgen_status_invalid_size = 4,
  ckgen_status_memory_error = 5,
  ckgen_status_internal_error = 6, /* the driver is missing or failed; standard error says how */
  ckgen_status_perf_degraded = 7,  /* the result is right */
  ckgen_status_size_query_mismatch = 8,
  ckgen_status_size_increased = 9,
  ckgen_status_size_unchanged = 10,
  ckgen_status_invalid_value = 11,
  ckgen_status_arch_mismatch = 15 /* the library was exported for other GPUs */
} ckgen_status;

typedef enum ckgen_operation_ {
  ckgen_operation_none = 111,
  ckgen_operation_transpose = 112,
  ckgen_operation_conjugate_transpose = 113
} ckgen_operation;

typedef enum ckgen_fill_ { ckgen_fill_upper = 121, ckgen_fill_lower = 122, ckgen_fill_full = 123 } ckgen_fill;
typedef enum ckgen_diagonal_ { ckgen_diagonal_non_unit = 131, ckgen_diagonal_unit = 132 } ckgen_diagonal;
typedef enum ckgen_side_ { ckgen_side_left = 141, ckgen_side_right = 142, ckgen_side_both = 143 } ckgen_side;

typedef enum ckgen_datatype_ {
  ckgen_datatype_f16_r = 150,
  ckgen_datatype_f32_r = 151,
  ckgen_datatype_f64_r = 152,
  ckgen_datatype_i8_r = 160,
  ckgen_datatype_i32_r = 162,
  ckgen_datatype_bf16_r = 168,
  ckgen_datatype_f8_r = 170,  /* e4m3 FNUZ */
  ckgen_datatype_bf8_r = 171, /* e5m2 FNUZ */
  /* The OCP encodings, which rocBLAS lacks. */
  ckgen_datatype_f8e4m3_r = 200,
  ckgen_datatype_f8e5m2_r = 201,
  ckgen_datatype_invalid = 255
} ckgen_datatype;

typedef enum ckgen_pointer_mode_ { ckgen_pointer_mode_host = 0, ckgen_pointer_mode_device = 1 } ckgen_pointer_mode;
typedef enum ckgen_gemm_algo_ { ckgen_gemm_algo_standard = 0, ckgen_gemm_algo_solution_index = 1 } ckgen_gemm_algo;
typedef enum ckgen_gemm_flags_ {
  ckgen_gemm_flags_none = 0,
  ckgen_gemm_flags_check_solution_index = 8 /* check the call, and compute nothing */
} ckgen_gemm_flags;

const char* ckgen_status_to_string(ckgen_status status);

/* The handle serves the GPU that is current on this thread. The first one opens the driver. */
ckgen_status ckgen_create_handle(ckgen_handle* handle);
ckgen_status ckgen_destroy_handle(ckgen_handle handle);

/* Takes a hipStream_t or a cudaStream_t; and the address of one. */
ckgen_status ckgen_set_stream(ckgen_handle handle, void* stream);
ckgen_status ckgen_get_stream(ckgen_handle handle, void* stream_address);

/* Where alpha and beta are. On the device they are read when the kernel runs. */
ckgen_status ckgen_set_pointer_mode(ckgen_handle handle, ckgen_pointer_mode mode);
ckgen_status ckgen_get_pointer_mode(ckgen_handle handle, ckgen_pointer_mode* mode);

/* Device memory aligned to 16 bytes, which stays the caller's. With NULL or 0 the handle allocates its own again. */
ckgen_status ckgen_set_workspace(ckgen_handle handle, void* address, size_t size);

/* Between start and stop, calls compute nothing, take null pointers, and return size_increased or size_unchanged. */
ckgen_status ckgen_start_device_memory_size_query(ckgen_handle handle);
ckgen_status ckgen_stop_device_memory_size_query(ckgen_handle handle, size_t* size);
bool ckgen_is_device_memory_size_query(ckgen_handle handle);

/* C = alpha * op(A) * op(B) + beta * C. Half precision is summed in f32. */
ckgen_status ckgen_hgemm_strided_batched(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                         ckgen_int m, ckgen_int n, ckgen_int k, const ckgen_half* alpha,
                                         const ckgen_half* A, ckgen_int lda, ckgen_stride stride_a, const ckgen_half* B,
                                         ckgen_int ldb, ckgen_stride stride_b, const ckgen_half* beta, ckgen_half* C,
                                         ckgen_int ldc, ckgen_stride stride_c, ckgen_int batch_count);
ckgen_status ckgen_sgemm_strided_batched(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                         ckgen_int m, ckgen_int n, ckgen_int k, const float* alpha, const float* A,
                                         ckgen_int lda, ckgen_stride stride_a, const float* B, ckgen_int ldb,
                                         ckgen_stride stride_b, const float* beta, float* C, ckgen_int ldc,
                                         ckgen_stride stride_c, ckgen_int batch_count);
ckgen_status ckgen_dgemm_strided_batched(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                         ckgen_int m, ckgen_int n, ckgen_int k, const double* alpha, const double* A,
                                         ckgen_int lda, ckgen_stride stride_a, const double* B, ckgen_int ldb,
                                         ckgen_stride stride_b, const double* beta, double* C, ckgen_int ldc,
                                         ckgen_stride stride_c, ckgen_int batch_count);

/* D = alpha * op(A) * op(B) + beta * C, where alpha and beta have compute_type, and D may be C. A positive
 * solution_index counts if algo is ckgen_gemm_algo_solution_index. */
ckgen_status ckgen_gemm_strided_batched_ex(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                           ckgen_int m, ckgen_int n, ckgen_int k, const void* alpha, const void* a,
                                           ckgen_datatype a_type, ckgen_int lda, ckgen_stride stride_a, const void* b,
                                           ckgen_datatype b_type, ckgen_int ldb, ckgen_stride stride_b,
                                           const void* beta, const void* c, ckgen_datatype c_type, ckgen_int ldc,
                                           ckgen_stride stride_c, void* d, ckgen_datatype d_type, ckgen_int ldd,
                                           ckgen_stride stride_d, ckgen_int batch_count, ckgen_datatype compute_type,
                                           ckgen_gemm_algo algo, int32_t solution_index, uint32_t flags);

/* The solution indices that take this problem, the default first. With a null list_array, *list_size becomes their
 * number; otherwise it gives the array's length, and becomes the number written. */
ckgen_status ckgen_gemm_strided_batched_ex_get_solutions(
    ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m, ckgen_int n, ckgen_int k,
    const void* alpha, const void* a, ckgen_datatype a_type, ckgen_int lda, ckgen_stride stride_a, const void* b,
    ckgen_datatype b_type, ckgen_int ldb, ckgen_stride stride_b, const void* beta, const void* c, ckgen_datatype c_type,
    ckgen_int ldc, ckgen_stride stride_c, void* d, ckgen_datatype d_type, ckgen_int ldd, ckgen_stride stride_d,
    ckgen_int batch_count, ckgen_datatype compute_type, ckgen_gemm_algo algo, uint32_t flags, ckgen_int* list_array,
    ckgen_int* list_size);

/* The instance's name, or NULL if this library has no such index. Indices differ between exports; names do not. */
const char* ckgen_solution_name(int32_t solution_index);

/* Solves op(A) * X = alpha * B or X * op(A) = alpha * B, and X overwrites B. Arrays of pointers are on the device. */
ckgen_status ckgen_strsm_batched(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                                 ckgen_diagonal diag, ckgen_int m, ckgen_int n, const float* alpha,
                                 const float* const A[], ckgen_int lda, float* const B[], ckgen_int ldb,
                                 ckgen_int batch_count);
ckgen_status ckgen_dtrsm_batched(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                                 ckgen_diagonal diag, ckgen_int m, ckgen_int n, const double* alpha,
                                 const double* const A[], ckgen_int lda, double* const B[], ckgen_int ldb,
                                 ckgen_int batch_count);
ckgen_status ckgen_strsm_strided_batched(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                                         ckgen_diagonal diag, ckgen_int m, ckgen_int n, const float* alpha,
                                         const float* A, ckgen_int lda, ckgen_stride stride_a, float* B, ckgen_int ldb,
                                         ckgen_stride stride_b, ckgen_int batch_count);
ckgen_status ckgen_dtrsm_strided_batched(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                                         ckgen_diagonal diag, ckgen_int m, ckgen_int n, const double* alpha,
                                         const double* A, ckgen_int lda, ckgen_stride stride_a, double* B,
                                         ckgen_int ldb, ckgen_stride stride_b, ckgen_int batch_count);

/* A, B and invA are arrays of pointers. invA may be NULL. Each of its entries holds the inverses of that A's 128 by 128
 * diagonal blocks, with leading dimension 128, in invA_size >= 128 * k elements, where A is k by k. */
ckgen_status ckgen_trsm_batched_ex(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                                   ckgen_diagonal diag, ckgen_int m, ckgen_int n, const void* alpha, const void* A,
                                   ckgen_int lda, void* B, ckgen_int ldb, ckgen_int batch_count, const void* invA,
                                   ckgen_int invA_size, ckgen_datatype compute_type);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
