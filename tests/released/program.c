/* A caller of every function of release 0.1.0, to be built against that release's header. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ckgen-0.1.0.h"

int hipMalloc(void** address, size_t size);
int hipMemcpy(void* to, const void* from, size_t size, int kind);
enum { TO_DEVICE = 1, TO_HOST = 2 };

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == ckgen_status_success)
#define N ckgen_operation_none
#define LOWER ckgen_side_left, ckgen_fill_lower, N, ckgen_diagonal_non_unit, 2, 2
#define F32 ckgen_datatype_f32_r

static void* on_device(const void* host, size_t size) {
  void* device;
  CHECK(!hipMalloc(&device, size) && !hipMemcpy(device, host, size, TO_DEVICE));
  return device;
}

static int holds(const void* device, const void* expected, size_t size) {
  char host[64];
  return !hipMemcpy(host, device, size, TO_HOST) && !memcmp(host, expected, size);
}

/* Column-major, with L * X = B. Each step is exact. */
#define MULTIPLY_AND_SOLVE(T, gemm, trsm_strided, trsm_batched)                                           \
  do {                                                                                                    \
    const T l[] = {2, 1, 0, 4}, x[] = {1, 2, 3, 4}, b[] = {2, 9, 6, 19}, one = 1, zero = 0;               \
    T *dl = on_device(l, sizeof l), *dx = on_device(x, sizeof x), *db = on_device(l, sizeof l);           \
    OK(gemm(handle, N, N, 2, 2, 2, &one, dl, 2, 4, dx, 2, 4, &zero, db, 2, 4, 1));                        \
    CHECK(holds(db, b, sizeof b));                                                                        \
    OK(trsm_strided(handle, LOWER, &one, dl, 2, 4, db, 2, 4, 1));                                         \
    CHECK(holds(db, x, sizeof x));                                                                        \
    db = on_device(b, sizeof b);                                                                          \
    OK(trsm_batched(handle, LOWER, &one, on_device(&dl, sizeof dl), 2, on_device(&db, sizeof db), 2, 1)); \
    CHECK(holds(db, x, sizeof x));                                                                        \
  } while (0)

static void in_half(ckgen_handle handle) {
  const ckgen_half one = {0x3C00}, zero = {0}, two = {0x4000}, four = {0x4400};
  ckgen_half *a = on_device(&two, 2), *c = on_device(&one, 2);
  OK(ckgen_hgemm_strided_batched(handle, N, N, 1, 1, 1, &one, a, 1, 1, a, 1, 1, &zero, c, 1, 1, 1));
  CHECK(holds(c, &four, 2));
}

static void with_named_types(ckgen_handle handle) {
  const float l[] = {2, 1, 0, 4}, x[] = {1, 2, 3, 4}, b[] = {2, 9, 6, 19}, one = 1, zero = 0;
  float *dl = on_device(l, sizeof l), *dx = on_device(x, sizeof x), *db = on_device(l, sizeof l);
#define PROBLEM                                                                                           \
  handle, N, N, 2, 2, 2, &one, dl, F32, 2, 4, dx, F32, 2, 4, &zero, db, F32, 2, 4, db, F32, 2, 4, 1, F32, \
      ckgen_gemm_algo_solution_index
  ckgen_int solution, count = 1;
  OK(ckgen_gemm_strided_batched_ex_get_solutions(PROBLEM, ckgen_gemm_flags_none, &solution, &count));
  CHECK(count == 1 && !strncmp(ckgen_solution_name(solution), "gemm_f32_", 9));

  size_t size = 1;
  OK(ckgen_start_device_memory_size_query(handle));
  CHECK(ckgen_is_device_memory_size_query(handle));
  CHECK(ckgen_gemm_strided_batched_ex(PROBLEM, solution, 0) == ckgen_status_size_unchanged);
  OK(ckgen_stop_device_memory_size_query(handle, &size));
  OK(ckgen_gemm_strided_batched_ex(PROBLEM, solution, ckgen_gemm_flags_check_solution_index));
  CHECK(size == 0 && holds(db, l, sizeof l));

  OK(ckgen_set_workspace(handle, NULL, 0));
  OK(ckgen_gemm_strided_batched_ex(PROBLEM, solution, ckgen_gemm_flags_none));
  CHECK(holds(db, b, sizeof b));
  OK(ckgen_trsm_batched_ex(handle, LOWER, &one, on_device(&dl, sizeof dl), 2, on_device(&db, sizeof db), 2, 1, NULL, 0,
                           F32));
  CHECK(holds(db, x, sizeof x));
}

int main(void) {
  ckgen_handle handle;
  ckgen_pointer_mode mode;
  void* stream = &mode;
  OK(ckgen_create_handle(&handle));
  OK(ckgen_set_stream(handle, NULL));
  OK(ckgen_get_stream(handle, &stream));
  OK(ckgen_set_pointer_mode(handle, ckgen_pointer_mode_device));
  OK(ckgen_get_pointer_mode(handle, &mode));
  OK(ckgen_set_pointer_mode(handle, ckgen_pointer_mode_host));
  CHECK(!stream && mode == ckgen_pointer_mode_device);

  MULTIPLY_AND_SOLVE(float, ckgen_sgemm_strided_batched, ckgen_strsm_strided_batched, ckgen_strsm_batched);
  MULTIPLY_AND_SOLVE(double, ckgen_dgemm_strided_batched, ckgen_dtrsm_strided_batched, ckgen_dtrsm_batched);
  in_half(handle);
  with_named_types(handle);
  OK(ckgen_destroy_handle(handle));
  puts(ckgen_status_to_string(ckgen_destroy_handle(NULL)));
  return 0;
}
