// What an export holds. library.cpp.j2 prints the tables.
#pragma once

#include "library/ckgen.h"
#include "planner/chooser.h"
#include "planner/gpu.h"
#include "planner/problem_key.h"

namespace ckgen::library {

template <class T>
struct Span {
  const T* first;
  int size;

  const T* begin() const { return first; }
  const T* end() const { return first + size; }
};

struct Module {
  const char* name;
  const char* image;
  Span<const char*> entries;
};

// The part of an operand, as rows of K, that shares a scale.
struct ScaleBlock {
  i32 rows, k, is_mx;
};

// With its expressions, all that picks a call's table. Zero stands for what the call does not have.
struct Kind {
  ckgen_datatype input, output, output2, d[4];
  i32 is_tf32;
  // Where it is not A's type.
  ckgen_datatype b;
  // Those that the main loop applies,
  ScaleBlock scale_a, scale_b;
  // and those that come before `d` as the kernel's D operands.
  i32 epilogue_scales_a, epilogue_scales_b;
  i32 grouping, gathers, scatters;

  bool has_scales_in_epilogue() const { return epilogue_scales_a || epilogue_scales_b; }
};

// Each is empty where the call has none.
struct Expressions {
  const char *epilogue = "", *transform_a = "", *transform_b = "";
};

// The instances of one operation and signature. A solution's id is its place in `kModules`, and the caller's
// solution index is one more. Those that no spec asked for are spares, so the library chooses as Python does.
struct Table {
  const char* op;
  Kind kind;
  // As the caller writes it. The signature's has any scales in it.
  const char* epilogue;
  Signature signature;
  Span<Solution> solutions;
};

// An entry of the tuning database. Those of a target are sorted by `problem`.
struct Winner {
  const char* problem;
  const char* gpu;
  int module;
  int split_k;
};

struct Target {
  const char* name;
  const char* reported_as;  // by the driver
  bool is_amd;
  bool has_tma;
  bool has_pdl;
  bool fp8_is_fnuz;
  int shared_bytes;
  TargetGpu gpu;
  Span<Table> tables;
  Span<Winner> winners;
};

extern const Span<Module> kModules;
extern const Span<Target> kTargets;

}  // namespace ckgen::library
