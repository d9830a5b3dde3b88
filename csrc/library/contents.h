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

// Zero stands for a matrix that the call does not have.
struct Types {
  ckgen_datatype input, output, output2, d[4];
  i32 is_tf32;
};

// The instances of one operation and signature. A solution's id is its place in `kModules`, and the caller's
// solution index is one more. Those that no spec asked for are spares, so the library chooses as Python does.
struct Table {
  const char* op;
  Types types;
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
  int shared_bytes;
  TargetGpu gpu;
  Span<Table> tables;
  Span<Winner> winners;
};

extern const Span<Module> kModules;
extern const Span<Target> kTargets;

}  // namespace ckgen::library
