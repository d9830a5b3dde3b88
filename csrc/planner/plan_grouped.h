// Plans a grouped GEMM, which is always one launch with no workspace. Only the device knows the groups' sizes, so the
// grid is one that any sizes fit.
#pragma once

#include "planner/grouped_cost.h"
#include "planner/plan_gemm.h"

namespace ckgen {

// A gathering producer counts a row's bytes in 32 bits.
constexpr i64 kLongestGatheredRowBytes = 1ll << 31;

// Gives the launch's last map a third axis that picks the line at which the second starts: see operand/tma_tile.h.
// The map's address must stay inside the matrix, since TMA may read there when it fills with zeros.
inline void slide_along_lines(Launch& launch) {
  MapRecipe& map = launch.maps[launch.map_count - 1];
  map.extents[2] = map.extents[1];
  map.strides[1] = map.strides[0];
}

class GroupedPlanner {
 public:
  GroupedPlanner(const GroupedKernel& kernel, const GroupedCall& call, const GemmProblem& problem, Plan& plan)
      : kernel_(kernel), call_(call), problem_(problem), plan_(plan) {}

  void plan() { kernel_.is_warp_specialized ? plan_fed_by_tma() : plan_blocks(); }

 private:
  bool lay_out(i64 raster_height) {
    const i64 columns = problem_.cluster_tiles_n(), height = call_.raster_height ? call_.raster_height : raster_height;
    groups_ = {call_.ends, i32(call_.batch), call_.gather, call_.scatter, divisor(columns), divisor(height)};
    if (!kernel_.cuts_rows)
      return lay_out_grid(problem_, problem_.cluster_tiles_m(), columns, height, {1, k_group_cycles(problem_)}, plan_);
    // The most tiles come when every group has one row more than whole tiles hold.
    const i64 m = problem_.args.m, filled = min(call_.batch, m);
    const Split whole{1, row_group_cycles(problem_, kernel_)};
    problem_.batch = 1;
    const bool fits =
        lay_out_grid(problem_, filled + (m - filled) / (kernel_.tile_m * kernel_.cluster_m), columns, 1, whole, plan_);
    problem_.batch = call_.batch;
    return fits;
  }

  void plan_blocks() {
    if (!lay_out(kTiledRasterHeight)) return;
    const Geometry geometry = share_among_blocks(problem_);
    add_main_launch(problem_, geometry, GroupedArguments{problem_.args, groups_}, plan_);
  }

  // A repack would read every group's weights, and the rows past the last end.
  bool suits_tma(const GemmOperands& operands) const {
    for (int i = 0; i < operands.count; ++i) {
      const GemmOperand& operand = operands.at[i];
      if (!operand.needs_copy()) continue;
      refuse(plan_) << operand.name << " has lines that do not start on " << kChunkBytes
                    << " bytes, or that TMA cannot step through. Align it, or use the staged pipeline.";
      return false;
    }
    const i64 row_bytes = max<i64>(problem_.args.a.row_stride, problem_.args.k) * kernel_.a.bits / 8;
    if (!kernel_.gathers || row_bytes < kLongestGatheredRowBytes) return true;
    refuse(plan_) << "a has rows of " << row_bytes << " bytes, which are too long to gather. Use the staged pipeline.";
    return false;
  }

  GroupedTmaArguments arguments_for(const GemmOperands& operands) const {
    GroupedTmaArguments arguments{tma_arguments(problem_, operands, {bool(kernel_.gathers), false}, 1), groups_};
    if (!kernel_.cuts_rows) return arguments;
    arguments.edge_maps |= arguments.whole_maps & 1;
    if (kernel_.scatters) arguments.has_output_map[0] = arguments.has_output_map[1] = arguments.is_plain = false;
    return arguments;
  }

  void add_grouped_maps(Launch& launch, const TmaArguments& arguments, const GemmOperands& operands) const {
    for (int i = 0; i < operands.count; ++i) {
      if (!(arguments.whole_maps >> i & 1)) continue;
      const GemmOperand& operand = operands.at[i];
      add_map(launch, arguments, arguments.operands[i].whole, operand.as_loaded(), operand.kernel.box_lines,
              operand.kernel.line_bytes);
      if (!kernel_.cuts_rows) slide_along_lines(launch);
      if (!(arguments.edge_maps >> i & 1)) continue;
      add_map(launch, arguments, arguments.operands[i].edge, operand.as_loaded(),
              i == 0 ? kernel_.edge_lines : last_lines(operand), operand.kernel.line_bytes);
    }
    for (int i = 0; i < 2; ++i)
      if (arguments.has_output_map[i]) add_output_map(launch, arguments, problem_, i);
  }

  void plan_fed_by_tma() {
    GemmOperands operands(problem_);
    if (kernel_.gathers) operands.at[0].rows = call_.gather.limit;
    const i64 cluster = kernel_.cluster_m * kernel_.cluster_n, resident = resident_clusters(problem_, cluster);
    if (!suits_tma(operands) || !lay_out(raster_height(problem_, resident))) return;
    TileGrid& grid = problem_.args.grid;
    grid.workers = u32(min<i64>(grid.items, resident));
    const GroupedTmaArguments arguments = arguments_for(operands);
    const Geometry geometry{grid.workers * cluster, kernel_.threads, kernel_.shared_bytes, i32(cluster), cluster};
    if (Launch* launch = add_main_launch(problem_, geometry, arguments, plan_))
      add_grouped_maps(*launch, arguments, operands);
  }

  const GroupedKernel& kernel_;
  const GroupedCall& call_;
  GemmProblem problem_;
  Plan& plan_;
  Groups groups_{};
};

inline void plan_grouped(const GroupedKernel& kernel, const Gpu& gpu, const GroupedCall& call, Plan& plan) {
  if (!has_extents_within_limits(call, plan)) return;
  GemmProblem problem{kernel, gpu, call.batch, {}, call.persistent_clusters};
  // With an index, A or C has rows of its own, whose stride counts even if the product has one.
  GemmCall faced = call;
  if (call.m == 1 && (kernel.gathers || kernel.scatters)) faced.m = 2;
  if (call.m == 1 && !kernel.gathers && kernel.scatters) faced.a.row_stride = !kernel.a.has_contiguous_k;
  bool fits = face_kernel(problem, faced, false, kernel.cuts_rows);
  problem.args.m = i32(call.m);
  if (!fits && !kernel.cuts_rows) fits = face_kernel(problem, call, true);
  if (!fits) return refuse_layout(plan);
  if (!can_copy_scales(problem, plan)) return;
  if (call.batch > 0 && call.m > 0 && call.n > 0) GroupedPlanner(kernel, call, problem, plan).plan();
}

}  // namespace ckgen
