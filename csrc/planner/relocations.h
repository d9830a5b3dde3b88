// Finds the stand-ins in each kernel's arguments, so that binding can replace them.
#pragma once

#include "abi/quantize_arguments.h"
#include "abi/repack_arguments.h"
#include "abi/tma_arguments.h"
#include "planner/outline.h"

namespace ckgen {

class Relocator {
 public:
  Relocator(Launch& launch, const void* arguments) : launch_(launch), arguments_(static_cast<const u64*>(arguments)) {
    launch.relocation_count = launch.map_count = 0;
  }

  void visit(char* const& address) {
    if (address) add(&address, word_of_address(address));
  }
  void visit(const Scalar& scalar) {
    visit(scalar.data);
    if (is_stand_in(scalar.value)) add(&scalar.value, word_of_number(scalar.value));
  }
  void visit(const Matrix& matrix) { visit(matrix.data); }
  void visit(const Matrices& matrices) { visit(matrices.data); }
  void visit(const RepackJob& job) { visit_all(job.from, job.to); }
  template <class T, int N>
  void visit(const T (&all)[N]) {
    for (const T& each : all) visit(each);
  }

  void visit(const GemmArguments& args) {
    visit_all(args.alpha, args.beta, args.a, args.b, args.b2, args.out, args.out2, args.c, args.partials, args.d);
  }
  void visit(const ReduceArguments& args) { visit(args.gemm); }
  void visit(const RepackArguments& args) { visit_all(args.jobs, args.alpha); }
  void visit(const TmaArguments& args) { visit(args.gemm); }
  void visit(const Groups& groups) { visit_all(groups.ends.data, groups.gather.data, groups.scatter.data); }
  void visit(const GroupedArguments& args) { visit_all(static_cast<const GemmArguments&>(args), args.groups); }
  void visit(const GroupedTmaArguments& args) { visit_all(args.gemm, args.groups); }
  template <class Arguments>
  void visit(const Scaled<Arguments>& args) {
    visit_all(static_cast<const Arguments&>(args), args.scales);
  }
  void visit(const ListArguments& args) { visit(args.entries); }
  void visit(const ListTableArguments& args) { visit_all(static_cast<const GemmArguments&>(args.entry), args.entries); }
  void visit(const QuantizeArguments& args) { visit_all(args.x, args.q, args.scale); }
  void visit(const TrsmArguments& args) { visit_all(args.alpha, args.a, args.b); }
  void visit(const IdentityArguments& args) { visit(args.inverses); }

 private:
  template <class... Parts>
  void visit_all(const Parts&... parts) {
    (visit(parts), ...);
  }

  void add(const void* field, int in_call) {
    if (launch_.relocation_count == sizeof launch_.relocations / sizeof(Relocation)) __builtin_trap();
    const u64* word = static_cast<const u64*>(field);
    launch_.relocations[launch_.relocation_count++] = {i32(word - arguments_), in_call, *word};
  }

  Launch& launch_;
  const u64* arguments_;
};

}  // namespace ckgen
