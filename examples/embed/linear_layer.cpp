// Computes y = relu(x * w^T + bias) with each instance that takes the problem, and checks it.
#include <ckgen.h>
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                            \
  do {                                                         \
    if (const int status = (call)) {                           \
      std::fprintf(stderr, "%s returned %d\n", #call, status); \
      std::exit(1);                                            \
    }                                                          \
  } while (false)

constexpr int kM = 50, kN = 70, kK = 90;

// Their sums are exact, in any order.
std::vector<float> small_integers(int count) {
  std::vector<float> values(count);
  for (float& value : values) value = float(std::rand() % 7 - 3);
  return values;
}

ckgen_matrix on_device(const std::vector<float>& values, int row_stride, int column_stride) {
  void* data;
  CHECK(hipMalloc(&data, values.size() * sizeof(float)));
  CHECK(hipMemcpy(data, values.data(), values.size() * sizeof(float), hipMemcpyHostToDevice));
  return {data, ckgen_datatype_f32_r, row_stride, column_stride, 0};
}

int main() {
  const std::vector<float> x = small_integers(kM * kK), w = small_integers(kN * kK), bias = small_integers(kN);
  std::vector<float> expected(kM * kN);
  for (int i = 0; i < kM * kN; ++i) {
    float sum = bias[i % kN];
    for (int k = 0; k < kK; ++k) sum += x[i / kN * kK + k] * w[i % kN * kK + k];
    expected[i] = sum > 0 ? sum : 0;
  }

  ckgen_matmul_args args{};
  args.size = sizeof args;
  args.m = kM, args.n = kN, args.k = kK, args.batch_count = 1;
  args.a = on_device(x, kK, 1);
  args.b = on_device(w, 1, kK);
  args.d[0] = on_device(bias, 0, 1);
  args.epilogue = "relu(acc + d0)";

  ckgen_handle handle;
  CHECK(ckgen_create_handle(&handle));
  std::vector<float> y(kM * kN);
  args.out = on_device(y, kN, 1);
  ckgen_int solutions[16], count = 16;
  CHECK(ckgen_matmul_get_solutions(handle, &args, solutions, &count));

  // The first is the planner's choice, which a solution_index of 0 gives too.
  int failures = count == 0;
  for (int i = 0; i < count; ++i) {
    y.assign(y.size(), -1);
    CHECK(hipMemcpy(args.out.data, y.data(), y.size() * sizeof(float), hipMemcpyHostToDevice));
    args.solution_index = solutions[i];
    CHECK(ckgen_matmul(handle, &args));
    CHECK(hipMemcpy(y.data(), args.out.data, y.size() * sizeof(float), hipMemcpyDeviceToHost));
    std::printf("%s: %s\n", ckgen_solution_name(solutions[i]), y == expected ? "right" : "WRONG");
    failures += y != expected;
  }
  CHECK(ckgen_destroy_handle(handle));
  for (void* data : {args.a.data, args.b.data, args.d[0].data, args.out.data}) CHECK(hipFree(data));
  return failures != 0;
}
