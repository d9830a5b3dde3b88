// Which table takes a ckgen_matmul, and so whether the epilogue or the main loop applies its scales. The rules are
// those of ckgen/ops/gemm/scales.py, so that both come to the same instances and tuning keys.
#pragma once

#include "library/matmul_call.h"
#include "library/solutions.h"

namespace ckgen::library {

// The blocks that an operand's scales may be for, by their shape. The first is the one that Python takes.
class ScaleBlocks {
 public:
  ScaleBlocks(const Matmul& matmul, bool is_a) {
    const ckgen_scales& scales = matmul.scales(!is_a);
    const i64 along_k = is_a ? scales.columns : scales.rows, across = is_a ? scales.rows : scales.columns;
    const i64 rows = is_a ? matmul.rows_of_a() : matmul.n;
    const auto offer = [&](ScaleBlock block) {
      const bool fits_k = along_k == 1 || along_k == ceil_div(matmul.k, block.k);
      if (fits_k && (across == 1 || across == ceil_div(rows, block.rows))) blocks_[count_++] = block;
    };
    if (!scales.values.type)
      blocks_[count_++] = {};
    else if (scales.values.type == ckgen_datatype_e8m0_r)
      offer({1, kMxBlock, true});
    else if (is_a)
      offer({1, 128});
    else if (matmul.b.type == ckgen_datatype_u4_r)
      offer({1, 128}), offer({1, 64}), offer({1, 32});
    else
      offer({128, 128}), offer({1, 128});
  }

  const ScaleBlock* begin() const { return blocks_; }
  const ScaleBlock* end() const { return blocks_ + count_; }
  bool is_empty() const { return count_ == 0; }

 private:
  ScaleBlock blocks_[3];
  int count_ = 0;
};

// Whether each scale is one f32 for all of k, and there is room for them among the D operands.
inline bool suits_epilogue(const Matmul& matmul) {
  // The epilogue would scale beta's C too, and would read scales where there is no product.
  if (datatype(matmul.b.type).bits < 8 || matmul.reads_c() || !matmul.has_product()) return false;
  int count = 0;
  for (int i = 0; i < 3; ++i) {
    const auto& [values, rows, columns] = matmul.scales(i);
    if (!values.type) continue;
    // A D operand goes by the output's rows, which an index sets apart from a's.
    const bool has_index = is_given(matmul.gather) || is_given(matmul.scatter);
    const bool broadcasts =
        i ? rows == 1 && (columns == 1 || columns == matmul.n) : columns == 1 && !(has_index && rows > 1);
    if (values.type != ckgen_datatype_f32_r || !broadcasts) return false;
    ++count;
  }
  return count > 0 && !matmul.d[4 - count].type;
}

// The call's kind as Python would have it, and its table, which is null if the export has none.
struct Route {
  Kind kind;
  const Table* table;
};

template <class Op>
Route route_of(const Target& target, const Matmul& matmul) {
  Kind plain{matmul.a.type, matmul.out.type, matmul.out2.type};
  for (int i = 0; i < 4; ++i) plain.d[i] = matmul.d[i].type;
  if (matmul.b.type != matmul.a.type) plain.b = matmul.b.type;
  plain.grouping = matmul.grouping, plain.gathers = is_given(matmul.gather), plain.scatters = is_given(matmul.scatter);

  Route route{plain};
  bool is_first = true;
  const auto offer = [&](Kind kind) {
    if (is_first) route.kind = kind, is_first = false;
    // It allows the shortcut, and does not demand it.
    for (kind.is_tf32 = matmul.allow_tf32; !route.table && kind.is_tf32 >= 0; --kind.is_tf32)
      if (const Table* table = table_of<Op>(target, kind, matmul.expressions())) route = {kind, table};
  };
  Kind kind = plain;
  kind.epilogue_scales_a = bool(matmul.scale_a.values.type), kind.epilogue_scales_b = bool(matmul.scale_b.values.type);
  if (suits_epilogue(matmul)) offer(kind);
  kind = plain;
  for (const ScaleBlock& of_a : ScaleBlocks(matmul, true))
    for (const ScaleBlock& of_b : ScaleBlocks(matmul, false)) kind.scale_a = of_a, kind.scale_b = of_b, offer(kind);
  return route;
}

}  // namespace ckgen::library
