// The wavefront emulator. It is hostile on purpose: shared memory starts poisoned, blocks and waves run in a shuffled
// order, whatever is asynchronous happens as late as the waits allow, and every access is checked for bounds,
// alignment and proxy fences. It runs one launch at a time.
#include "arch/emu/machine.h"

#include "emulator/copy_queue.h"
#include "emulator/scheduler.h"

namespace ckgen {
namespace {

constexpr int kMostCountedCopies = 64;  // what CDNA's counter holds

// A step that shares no factor with the number of blocks visits each once. It is one only if there is no other.
u64 scattering_step(u64 blocks) {
  for (u64 step = 2 + random_below(blocks);; ++step) {
    u64 divisor = step;
    for (u64 rest = blocks; rest;) {
      const u64 next = divisor % rest;
      divisor = rest;
      rest = next;
    }
    if (divisor == 1 && (blocks <= 2 || step % blocks != 1)) return step;
  }
}

void access_global(const char* address, int bytes, int alignment, bool is_write) {
  require_previous_launch_over();
  check_global(address, bytes, alignment, is_write);
  stop_if_faulted();
}

void access_shared(const char* address, int bytes, AccessKind kind) {
  const i64 offset = address - blocks[rank].shared;
  check_access("shared", offset >= 0 && offset + bytes <= launch->shared_bytes, offset, bytes, bytes, kind);
  stop_if_faulted();
  note_unfenced(u32(offset), kind);
  if (launch->trace_length < launch->trace_capacity)
    reinterpret_cast<SharedAccess*>(launch->trace)[launch->trace_length] = {
        round, ordinal++, thread % launch->wave_size, kind, bytes, i32(offset)};
  ++launch->trace_length;
}

// A copy might as well land at once, so what was there is gone. 0x80 is the NaN of FNUZ, and 0xff that of the rest.
void poison(char* memory, int bytes) {
  for (int byte = 0; memory && byte < bytes; ++byte) memory[byte] = char(byte % 4 ? 0xff : 0x80);
}

}  // namespace

bool ckgen_emulate(Emulation* emulation) {
  launch = emulation;
  launch->fault[0] = 0;
  launch->trace_length = round = 0;
  random_state = launch->seed;
  cluster_size = launch->cluster > 1 ? launch->cluster : 1;
  if (cluster_size > kMostBlocks || cluster_size * launch->threads > kMostLanes || launch->grid[0] % cluster_size)
    Text(launch->fault) << "its clusters of " << cluster_size << " blocks are too large, or do not divide the grid";
  const u64 clusters = u64(launch->grid[0]) * launch->grid[1] / cluster_size;
  const u64 step = scattering_step(clusters);
  for (u64 done = 0, at = random_below(clusters); done < clusters && !has_fault(); ++done, at = (at + step) % clusters)
    run_cluster(at * cluster_size);
  return !has_fault();
}

int ckgen_emu_thread() { return thread; }
u32 ckgen_emu_block(int axis) { return blocks[rank].index[axis]; }
char* ckgen_emu_shared() { return blocks[rank].shared; }
void ckgen_emu_wait_for_previous_launch() { lane->has_waited_for_previous = true; }

void ckgen_emu_global_access(const char* address, int bytes, bool is_write) {
  access_global(address, bytes, bytes, is_write);
}

void ckgen_emu_global_read(const char* address, int bytes, int alignment) {
  access_global(address, bytes, alignment, false);
}

void ckgen_emu_shared_access(const char* address, int bytes, bool is_write) {
  access_shared(address, bytes, is_write ? kSharedWrite : kSharedRead);
}

void ckgen_emu_copy(const char* from, char* to) {
  if (from) access_global(from, kChunkBytes, 4, false);
  access_shared(to, kChunkBytes, kSharedWrite);
  ckgen_emu_wait_for_copies(kMostCountedCopies - 1);
  poison(to, kChunkBytes);
  start_copy(to, from, kChunkBytes, from ? kChunkBytes : 0);
}

void ckgen_emu_wait_for_copies(int pending) {
  while (copies_in_flight() > pending) land_oldest_copy();
}

void ckgen_emu_copy_in_group(u32 to, const char* from, int bytes, int valid) {
  if (valid < 0 || valid > bytes) fault() << "it copies " << valid << " of " << bytes << " bytes";
  if (valid) access_global(from, valid, bytes, false);
  char* memory = shared_at(to, bytes, bytes, true);
  stop_if_faulted();
  poison(memory, bytes);
  start_copy(memory, from, bytes, valid);
}

void ckgen_emu_commit_copies() { ++lane->copy_groups; }

void ckgen_emu_wait_for_copy_groups(int pending) {
  while (copies_in_flight() && oldest_copy().group < lane->copy_groups - pending) land_oldest_copy();
}

void ckgen_emu_block_barrier() { stop_at(kAtBlockBarrier, 0, launch->threads); }
void ckgen_emu_wave_barrier() { stop_at(kAtWaveBarrier); }

void ckgen_emu_matrix(const MatrixShape* shape, MatrixOperands operands) {
  lane->operands = shape;
  matrix_operands[lane - lanes] = operands;
  stop_at(kAtMatrix);
}

f32 ckgen_emu_decode(const void* element, int encoding) {
  return decoding_table(encoding)[*static_cast<const u16*>(element)];
}

u16 ckgen_emu_encode(f32 value, int encoding) { return encode_narrow(value, encoding); }

int ckgen_emu_rank() { return rank; }
void ckgen_emu_cluster_barrier() {
  stop_at(kAtClusterBarrier);
  lane->has_sent = false;
}
void ckgen_emu_proxy_fence() { fence_proxies(); }

void ckgen_emu_named_barrier(int id, int threads, bool waits) {
  stop_at(waits ? kAtBlockBarrier : kPassingBlockBarrier, id, threads);
}

void ckgen_emu_mbarrier_init(u32 address, int arrivals) {
  stop_at(kRunnable);  // so that a wave that does not wait for it comes too early
  if (Mbarrier* barrier = mbarrier_at(address, true))
    *barrier = {0, u32(arrivals), u32(arrivals), 0, Mbarrier::kMark, false};
  stop_if_faulted();
}

void ckgen_emu_mbarrier_invalidate(u32 address) {
  if (Mbarrier* barrier = mbarrier_at(address)) *barrier = {};
  stop_if_faulted();
}

// Whoever waited for the phase gets the chance to run first.
void ckgen_emu_mbarrier_arrive(u32 barrier, int expected_bytes) {
  note_remote_arrival(barrier);
  if (count_at(barrier, 1, expected_bytes) || has_fault()) stop_at(kRunnable);
}

void ckgen_emu_mbarrier_wait(u32 barrier, u32 parity) {
  if (!is_phase_complete(barrier, parity)) stop_at(kAtMbarrier, barrier, parity);
}

int ckgen_emu_encode_tensor_map(void* map, int type, u32 dimensions, char* address, const u64* extents,
                                const u64* strides, const u32* box, const u32*, int, int swizzle, int, int) {
  return !encode_map(*static_cast<TiledMap*>(map), type, dimensions, address, extents, strides, box, swizzle);
}

// `receivers` is a mask of ranks. Each gets the box, and the count of its bytes, at the same offsets.
void ckgen_emu_load_box(BoxCopy copy, u32 barrier, u32 receivers) {
  require_previous_launch_over();
  const u32 offset = copy.shared % (1 << kRankShift);
  for (; receivers && !has_fault(); receivers &= receivers - 1) {
    const u32 window = __builtin_ctz(receivers) << kRankShift;
    copy.shared = window | offset;
    poison(box_in_shared(copy, true), reinterpret_cast<const TiledMap*>(copy.map)->box_bytes());
    if (mbarrier_at(window | barrier % (1 << kRankShift)))
      start_load(Load::kBox, copy, window | barrier % (1 << kRankShift));
  }
  stop_if_faulted();
}

void ckgen_emu_store_box(BoxCopy copy) {
  require_previous_launch_over();
  start_store(copy);
  stop_if_faulted();
}

void ckgen_emu_commit_stores() { ++lane->store_groups; }

void ckgen_emu_wait_for_stores(int pending) {
  finish_stores(lane->store_groups - pending);
  stop_if_faulted();
}

void ckgen_emu_copy_element(u32 to, const char* from, int bytes) {
  if (from) access_global(from, bytes, bytes, false);
  poison(shared_at(to, bytes, bytes, true), bytes);
  start_load(Load::kElement, {const_cast<char*>(from), {bytes}, to}, 0);
  stop_if_faulted();
}

void ckgen_emu_hold_for_copies(u32 barrier) {
  count_at(barrier, -1, 0);
  hold_open(barrier);
  stop_if_faulted();
}

void ckgen_emu_send(u32 to, const void* from, int bytes, u32 barrier) {
  if (char* memory = shared_for_async(to, bytes, bytes, true)) __builtin_memcpy(memory, from, bytes);
  count_at(barrier, 0, -bytes);
  lane->has_sent = true;
  stop_if_faulted();
}

void ckgen_emu_wgmma(const WgmmaOperands* operands) {
  lane->operands = operands;
  stop_at(kAtWgmma);
}

void ckgen_emu_commit_wgmma() { stop_at(kAtWgmmaCommit); }
void ckgen_emu_wait_for_wgmma(int pending) { stop_at(kAtWgmmaWait, pending); }

}  // namespace ckgen
