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
  /* Two to a byte, along k. Their strides count bytes. */
  ckgen_datatype_u4_r = 202,     /* as ckgen_pack_weights lays it out */
  ckgen_datatype_f4e2m1_r = 203, /* with the even k in the low nibble */
  ckgen_datatype_e8m0_r = 204,   /* an MX scale */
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
ckgen_status ckgen_hgemm(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m, ckgen_int n,
                         ckgen_int k, const ckgen_half* alpha, const ckgen_half* A, ckgen_int lda, const ckgen_half* B,
                         ckgen_int ldb, const ckgen_half* beta, ckgen_half* C, ckgen_int ldc);
ckgen_status ckgen_sgemm(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m, ckgen_int n,
                         ckgen_int k, const float* alpha, const float* A, ckgen_int lda, const float* B, ckgen_int ldb,
                         const float* beta, float* C, ckgen_int ldc);
ckgen_status ckgen_dgemm(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m, ckgen_int n,
                         ckgen_int k, const double* alpha, const double* A, ckgen_int lda, const double* B,
                         ckgen_int ldb, const double* beta, double* C, ckgen_int ldc);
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
ckgen_status ckgen_gemm_ex(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m,
                           ckgen_int n, ckgen_int k, const void* alpha, const void* a, ckgen_datatype a_type,
                           ckgen_int lda, const void* b, ckgen_datatype b_type, ckgen_int ldb, const void* beta,
                           const void* c, ckgen_datatype c_type, ckgen_int ldc, void* d, ckgen_datatype d_type,
                           ckgen_int ldd, ckgen_datatype compute_type, ckgen_gemm_algo algo, int32_t solution_index,
                           uint32_t flags);
ckgen_status ckgen_gemm_strided_batched_ex(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                           ckgen_int m, ckgen_int n, ckgen_int k, const void* alpha, const void* a,
                                           ckgen_datatype a_type, ckgen_int lda, ckgen_stride stride_a, const void* b,
                                           ckgen_datatype b_type, ckgen_int ldb, ckgen_stride stride_b,
                                           const void* beta, const void* c, ckgen_datatype c_type, ckgen_int ldc,
                                           ckgen_stride stride_c, void* d, ckgen_datatype d_type, ckgen_int ldd,
                                           ckgen_stride stride_d, ckgen_int batch_count, ckgen_datatype compute_type,
                                           ckgen_gemm_algo algo, int32_t solution_index, uint32_t flags);

/* The same for matrices that lie anywhere. Their arrays of pointers are on the device, and are read when the call runs.
 */
ckgen_status ckgen_hgemm_batched(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m,
                                 ckgen_int n, ckgen_int k, const ckgen_half* alpha, const ckgen_half* const A[],
                                 ckgen_int lda, const ckgen_half* const B[], ckgen_int ldb, const ckgen_half* beta,
                                 ckgen_half* const C[], ckgen_int ldc, ckgen_int batch_count);
ckgen_status ckgen_sgemm_batched(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m,
                                 ckgen_int n, ckgen_int k, const float* alpha, const float* const A[], ckgen_int lda,
                                 const float* const B[], ckgen_int ldb, const float* beta, float* const C[],
                                 ckgen_int ldc, ckgen_int batch_count);
ckgen_status ckgen_dgemm_batched(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m,
                                 ckgen_int n, ckgen_int k, const double* alpha, const double* const A[], ckgen_int lda,
                                 const double* const B[], ckgen_int ldb, const double* beta, double* const C[],
                                 ckgen_int ldc, ckgen_int batch_count);
ckgen_status ckgen_gemm_batched_ex(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, ckgen_int m,
                                   ckgen_int n, ckgen_int k, const void* alpha, const void* a, ckgen_datatype a_type,
                                   ckgen_int lda, const void* b, ckgen_datatype b_type, ckgen_int ldb, const void* beta,
                                   const void* c, ckgen_datatype c_type, ckgen_int ldc, void* d, ckgen_datatype d_type,
                                   ckgen_int ldd, ckgen_int batch_count, ckgen_datatype compute_type,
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
ckgen_status ckgen_gemm_batched_ex_get_solutions(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                                 ckgen_int m, ckgen_int n, ckgen_int k, const void* alpha,
                                                 const void* a, ckgen_datatype a_type, ckgen_int lda, const void* b,
                                                 ckgen_datatype b_type, ckgen_int ldb, const void* beta, const void* c,
                                                 ckgen_datatype c_type, ckgen_int ldc, void* d, ckgen_datatype d_type,
                                                 ckgen_int ldd, ckgen_int batch_count, ckgen_datatype compute_type,
                                                 ckgen_gemm_algo algo, uint32_t flags, ckgen_int* list_array,
                                                 ckgen_int* list_size);

/* Element (i, j) of matrix number g is data[g * batch_stride + i * row_stride + j * column_stride]. A stride of 0
 * broadcasts an input. One that the call does not have is all zeros. */
typedef struct ckgen_matrix {
  void* data;
  ckgen_datatype type;
  ckgen_stride row_stride, column_stride, batch_stride;
} ckgen_matrix;

/* Scales of f32_r or e8m0_r. Their shape gives the block that shares one, and an extent of 1 broadcasts:
 *   for a: m by 1, or by ceil(k / 128), or with e8m0_r by ceil(k / 32)
 *   for b: the same along k, by n; or ceil(k / 128) by ceil(n / 128) */
typedef struct ckgen_scales {
  ckgen_matrix values;
  int64_t rows, columns;
} ckgen_scales;

/* What the batch_count of a ckgen_matmul counts. */
typedef enum ckgen_grouping_ {
  ckgen_grouping_none = 0,
  ckgen_grouping_m = 1,       /* groups of the rows of one a and one output, each with its own b */
  ckgen_grouping_k = 2,       /* groups along the k of one a and one b, each with its own output */
  ckgen_grouping_pointers = 3 /* the pointers in the array on the device that each matrix's `data` is */
} ckgen_grouping;

/* For each of the product's m rows, one of a matrix's `rows`. They are on the device. */
typedef struct ckgen_indices {
  const int32_t* data;
  int64_t rows;
} ckgen_indices;

/* out, out2 = epilogue(acc, acc2, d0 ... d3), with acc = alpha * a * b + beta * c and acc2 = alpha * a * b2.
 * Start from zeros, and set `size`. */
typedef struct ckgen_matmul_args {
  size_t size; /* sizeof(ckgen_matmul_args), by which a later release can tell this one's callers */
  int64_t m, n, k, batch_count;
  const void *alpha, *beta;   /* NULL means 1 and 0 */
  ckgen_datatype scalar_type; /* theirs: f16_r, f32_r, f64_r or i32_r */
  ckgen_matrix a;             /* m by k */
  ckgen_matrix b, b2;         /* k by n */
  ckgen_matrix c, out, out2, d[4];
  const char* epilogue; /* as the export prints it, such as "relu(acc + d0)"; NULL for none */
  bool allow_tf32;
  int32_t split_k;        /* 0 leaves it to the planner */
  int32_t solution_index; /* likewise */
  ckgen_scales scale_a, scale_b;
  ckgen_scales scale_b2; /* of scale_b's shape; without it, that serves b2 too */
  ckgen_grouping grouping;
  const int32_t* offsets; /* each group's end, on the device */
  ckgen_indices gather;   /* with groups along m: the rows of a */
  ckgen_indices scatter;  /* and those of c, the outputs and the D operands */
  /* What each element of a, and of b and b2, goes through first. As the export prints it; NULL for none. */
  const char *transform_a, *transform_b;
} ckgen_matmul_args;

ckgen_status ckgen_matmul(ckgen_handle handle, const ckgen_matmul_args* args);
/* The list is as for ckgen_gemm_strided_batched_ex_get_solutions. */
ckgen_status ckgen_matmul_get_solutions(ckgen_handle handle, const ckgen_matmul_args* args, ckgen_int* list_array,
                                        ckgen_int* list_size);

typedef enum ckgen_weight_format_ {
  ckgen_weight_format_gptq = 1,
  ckgen_weight_format_gptq_v2 = 2,
  ckgen_weight_format_awq = 3,
  ckgen_weight_format_compressed_tensors = 4,
  ckgen_weight_format_mxfp4 = 5,
  ckgen_weight_format_fp8 = 6
} ckgen_weight_format;

/* A layer's quantised weights, which stand for a b of k by n. The tensors are on the host, contiguous and as the
 * checkpoint stores them, with one expert's after another's. Start from zeros, and set `size`. */
typedef struct ckgen_checkpoint {
  size_t size; /* sizeof(ckgen_checkpoint) */
  ckgen_weight_format format;
  int64_t experts, k, n;
  int64_t group_size; /* 32, 64 or 128, or 0 or -1 for all of k. fp8 has 128 for blocks; mxfp4 ignores it */
  const void *q, *scales;
  ckgen_datatype scale_type;
  const void* zeros;    /* NULL where the checkpoint has none */
  const int32_t* g_idx; /* likewise. It must not reorder k */
} ckgen_checkpoint;

/* Packs them for the handle's GPU into `packed`, which is *size bytes on the host. *size becomes the number needed, and
 * with a null `packed` that is all. The result is no stored format. */
ckgen_status ckgen_pack_weights(ckgen_handle handle, const ckgen_checkpoint* checkpoint, void* packed, size_t* size);
/* Fills in b and scale_b for a copy of those bytes at `packed` on the device, aligned to 16. It reads no tensor. */
ckgen_status ckgen_describe_weights(ckgen_handle handle, const ckgen_checkpoint* checkpoint, void* packed,
                                    ckgen_matrix* b, ckgen_scales* scale_b);

/* Turns x, of m by k, into a row-major fp8 q and f32 scales. `scale` is m by 1 if block is 0, and m by ceil(k / 128) if
 * it is 128. */
ckgen_status ckgen_quantize(ckgen_handle handle, int64_t m, int64_t k, int64_t block, const ckgen_matrix* x,
                            const ckgen_matrix* q, const ckgen_matrix* scale);

/* The instance's name, or NULL if this library has no such index. Indices differ between exports; names do not. */
const char* ckgen_solution_name(int32_t solution_index);

/* Solves op(A) * X = alpha * B or X * op(A) = alpha * B, and X overwrites B. Arrays of pointers are on the device. */
ckgen_status ckgen_strsm(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                         ckgen_diagonal diag, ckgen_int m, ckgen_int n, const float* alpha, const float* A,
                         ckgen_int lda, float* B, ckgen_int ldb);
ckgen_status ckgen_dtrsm(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                         ckgen_diagonal diag, ckgen_int m, ckgen_int n, const double* alpha, const double* A,
                         ckgen_int lda, double* B, ckgen_int ldb);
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

/* invA may be NULL. For each A, which is k by k, it holds the inverses of the 128 by 128 diagonal blocks, with leading
 * dimension 128, in invA_size >= 128 * k elements. */
ckgen_status ckgen_trsm_ex(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                           ckgen_diagonal diag, ckgen_int m, ckgen_int n, const void* alpha, const void* A,
                           ckgen_int lda, void* B, ckgen_int ldb, const void* invA, ckgen_int invA_size,
                           ckgen_datatype compute_type);
ckgen_status ckgen_trsm_strided_batched_ex(ckgen_handle handle, ckgen_side side, ckgen_fill uplo,
                                           ckgen_operation transA, ckgen_diagonal diag, ckgen_int m, ckgen_int n,
                                           const void* alpha, const void* A, ckgen_int lda, ckgen_stride stride_a,
                                           void* B, ckgen_int ldb, ckgen_stride stride_b, ckgen_int batch_count,
                                           const void* invA, ckgen_int invA_size, ckgen_stride stride_invA,
                                           ckgen_datatype compute_type);
/* A, B and invA are arrays of pointers. */
ckgen_status ckgen_trsm_batched_ex(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                                   ckgen_diagonal diag, ckgen_int m, ckgen_int n, const void* alpha, const void* A,
                                   ckgen_int lda, void* B, ckgen_int ldb, ckgen_int batch_count, const void* invA,
                                   ckgen_int invA_size, ckgen_datatype compute_type);

/* The same with 64-bit sizes. Leading dimensions may pass 32 bits; m, n, k and batch_count may not. */
ckgen_status ckgen_hgemm_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, int64_t m, int64_t n,
                            int64_t k, const ckgen_half* alpha, const ckgen_half* A, int64_t lda, const ckgen_half* B,
                            int64_t ldb, const ckgen_half* beta, ckgen_half* C, int64_t ldc);
ckgen_status ckgen_sgemm_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, int64_t m, int64_t n,
                            int64_t k, const float* alpha, const float* A, int64_t lda, const float* B, int64_t ldb,
                            const float* beta, float* C, int64_t ldc);
ckgen_status ckgen_dgemm_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, int64_t m, int64_t n,
                            int64_t k, const double* alpha, const double* A, int64_t lda, const double* B, int64_t ldb,
                            const double* beta, double* C, int64_t ldc);
ckgen_status ckgen_hgemm_strided_batched_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                            int64_t m, int64_t n, int64_t k, const ckgen_half* alpha,
                                            const ckgen_half* A, int64_t lda, ckgen_stride stride_a,
                                            const ckgen_half* B, int64_t ldb, ckgen_stride stride_b,
                                            const ckgen_half* beta, ckgen_half* C, int64_t ldc, ckgen_stride stride_c,
                                            int64_t batch_count);
ckgen_status ckgen_sgemm_strided_batched_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                            int64_t m, int64_t n, int64_t k, const float* alpha, const float* A,
                                            int64_t lda, ckgen_stride stride_a, const float* B, int64_t ldb,
                                            ckgen_stride stride_b, const float* beta, float* C, int64_t ldc,
                                            ckgen_stride stride_c, int64_t batch_count);
ckgen_status ckgen_dgemm_strided_batched_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                            int64_t m, int64_t n, int64_t k, const double* alpha, const double* A,
                                            int64_t lda, ckgen_stride stride_a, const double* B, int64_t ldb,
                                            ckgen_stride stride_b, const double* beta, double* C, int64_t ldc,
                                            ckgen_stride stride_c, int64_t batch_count);
ckgen_status ckgen_gemm_ex_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, int64_t m, int64_t n,
                              int64_t k, const void* alpha, const void* a, ckgen_datatype a_type, int64_t lda,
                              const void* b, ckgen_datatype b_type, int64_t ldb, const void* beta, const void* c,
                              ckgen_datatype c_type, int64_t ldc, void* d, ckgen_datatype d_type, int64_t ldd,
                              ckgen_datatype compute_type, ckgen_gemm_algo algo, int32_t solution_index,
                              uint32_t flags);
ckgen_status ckgen_gemm_strided_batched_ex_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB,
                                              int64_t m, int64_t n, int64_t k, const void* alpha, const void* a,
                                              ckgen_datatype a_type, int64_t lda, ckgen_stride stride_a, const void* b,
                                              ckgen_datatype b_type, int64_t ldb, ckgen_stride stride_b,
                                              const void* beta, const void* c, ckgen_datatype c_type, int64_t ldc,
                                              ckgen_stride stride_c, void* d, ckgen_datatype d_type, int64_t ldd,
                                              ckgen_stride stride_d, int64_t batch_count, ckgen_datatype compute_type,
                                              ckgen_gemm_algo algo, int32_t solution_index, uint32_t flags);
ckgen_status ckgen_hgemm_batched_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, int64_t m,
                                    int64_t n, int64_t k, const ckgen_half* alpha, const ckgen_half* const A[],
                                    int64_t lda, const ckgen_half* const B[], int64_t ldb, const ckgen_half* beta,
                                    ckgen_half* const C[], int64_t ldc, int64_t batch_count);
ckgen_status ckgen_sgemm_batched_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, int64_t m,
                                    int64_t n, int64_t k, const float* alpha, const float* const A[], int64_t lda,
                                    const float* const B[], int64_t ldb, const float* beta, float* const C[],
                                    int64_t ldc, int64_t batch_count);
ckgen_status ckgen_dgemm_batched_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, int64_t m,
                                    int64_t n, int64_t k, const double* alpha, const double* const A[], int64_t lda,
                                    const double* const B[], int64_t ldb, const double* beta, double* const C[],
                                    int64_t ldc, int64_t batch_count);
ckgen_status ckgen_gemm_batched_ex_64(ckgen_handle handle, ckgen_operation transA, ckgen_operation transB, int64_t m,
                                      int64_t n, int64_t k, const void* alpha, const void* a, ckgen_datatype a_type,
                                      int64_t lda, const void* b, ckgen_datatype b_type, int64_t ldb, const void* beta,
                                      const void* c, ckgen_datatype c_type, int64_t ldc, void* d, ckgen_datatype d_type,
                                      int64_t ldd, int64_t batch_count, ckgen_datatype compute_type,
                                      ckgen_gemm_algo algo, int32_t solution_index, uint32_t flags);
ckgen_status ckgen_strsm_64(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                            ckgen_diagonal diag, int64_t m, int64_t n, const float* alpha, const float* A, int64_t lda,
                            float* B, int64_t ldb);
ckgen_status ckgen_dtrsm_64(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                            ckgen_diagonal diag, int64_t m, int64_t n, const double* alpha, const double* A,
                            int64_t lda, double* B, int64_t ldb);
ckgen_status ckgen_strsm_batched_64(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                                    ckgen_diagonal diag, int64_t m, int64_t n, const float* alpha,
                                    const float* const A[], int64_t lda, float* const B[], int64_t ldb,
                                    int64_t batch_count);
ckgen_status ckgen_dtrsm_batched_64(ckgen_handle handle, ckgen_side side, ckgen_fill uplo, ckgen_operation transA,
                                    ckgen_diagonal diag, int64_t m, int64_t n, const double* alpha,
                                    const double* const A[], int64_t lda, double* const B[], int64_t ldb,
                                    int64_t batch_count);
ckgen_status ckgen_strsm_strided_batched_64(ckgen_handle handle, ckgen_side side, ckgen_fill uplo,
                                            ckgen_operation transA, ckgen_diagonal diag, int64_t m, int64_t n,
                                            const float* alpha, const float* A, int64_t lda, ckgen_stride stride_a,
                                            float* B, int64_t ldb, ckgen_stride stride_b, int64_t batch_count);
ckgen_status ckgen_dtrsm_strided_batched_64(ckgen_handle handle, ckgen_side side, ckgen_fill uplo,
                                            ckgen_operation transA, ckgen_diagonal diag, int64_t m, int64_t n,
                                            const double* alpha, const double* A, int64_t lda, ckgen_stride stride_a,
                                            double* B, int64_t ldb, ckgen_stride stride_b, int64_t batch_count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
