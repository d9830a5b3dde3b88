// Hopper's asynchronous machinery, one instruction to a function: mbarriers, TMA, clusters and wgmma fences.
// Shared memory is named by 32-bit addresses, as these instructions want it.
#pragma once

#include <target.h>

#include "abi/tma_arguments.h"

// The generated wrapper of a wgmma gives both what it computes, for the emulator, and its PTX.
#define CKGEN_WGMMA(operands, ...) asm volatile(__VA_ARGS__)

namespace ckgen {

CKGEN_DEVICE u32 shared_address(const char* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

CKGEN_DEVICE const char* shared_pointer(u32 address) {
  return static_cast<const char*>(__cvta_shared_to_generic(address));
}

CKGEN_DEVICE u32 rank_in_cluster() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// Unlike a test of the lane's index, this tells the compiler that one lane runs what follows.
CKGEN_DEVICE bool is_elected_lane() {
  u32 is_elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(is_elected));
  return is_elected;
}

CKGEN_DEVICE int from_lane_zero(int value) { return __shfl_sync(0xffffffff, value, 0); }

// A relaxed cluster barrier, and its two halves. It orders no memory access, which spares it the wait for earlier
// global stores.
CKGEN_DEVICE void arrive_in_cluster() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
CKGEN_DEVICE void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
CKGEN_DEVICE void cluster_barrier() { arrive_in_cluster(), wait_for_cluster(); }

CKGEN_DEVICE u32 in_block(u32 address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// To another block, whose `barrier` counts the bytes as they land.
CKGEN_DEVICE void send_chunk(u32 to, const Pack<u32, 4>& words, u32 barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
      "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3]), "r"(barrier)
      : "memory");
}

template <int Id>
CKGEN_DEVICE void named_barrier(int threads) {
  asm volatile("bar.sync %0, %1;" ::"n"(Id), "r"(threads) : "memory");
}

template <int Id>
CKGEN_DEVICE void pass_named_barrier(int threads) {
  asm volatile("bar.arrive %0, %1;" ::"n"(Id), "r"(threads) : "memory");
}

CKGEN_DEVICE void init_mbarrier(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Frees its memory for other uses.
CKGEN_DEVICE void retire_mbarrier(u32 barrier) {
  asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// To the other blocks of the cluster, and to TMA, which counts bytes through the async proxy. A barrier follows.
CKGEN_DEVICE void publish_mbarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;\nfence.proxy.async.shared::cta;" ::: "memory");
}

CKGEN_DEVICE void wait_mbarrier(u32 barrier, u32 parity) {
  asm volatile(
      "{.reg .pred done;\n"
      "retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra retry;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// For data that another block has sent.
CKGEN_DEVICE void wait_cluster_mbarrier(u32 barrier, u32 parity) {
  asm volatile(
      "{.reg .pred done;\n"
      "retry: mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra retry;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// For long waits. Polling would take a tenth of the instruction slots from the warps on the same SIMD.
CKGEN_DEVICE void sleep_on_mbarrier(u32 barrier, u32 parity) {
  asm volatile(
      "{.reg .pred done;\n"
      "retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1, 100000;\n"
      "@!done bra retry;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

CKGEN_DEVICE void arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

CKGEN_DEVICE void arrive_in_block(u32 barrier, u32 rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier, rank)) : "memory");
}

CKGEN_DEVICE void arrive_expecting(u32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// The corner of a box of a tensor map: along a line of memory, the line, and the batch.
struct Corner {
  int along, line, batch;
};

CKGEN_DEVICE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

CKGEN_DEVICE void load_box(u32 to, const TensorMap& map, Corner at, u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];" ::
          "r"(to),
      "l"(&map), "r"(at.along), "r"(at.line), "r"(at.batch), "r"(barrier)
      : "memory");
}

CKGEN_DEVICE void multicast_box(u32 to, const TensorMap& map, Corner at, u32 barrier, u16 blocks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
      "l"(&map), "r"(at.along), "r"(at.line), "r"(at.batch), "r"(barrier), "h"(blocks)
      : "memory");
}

// Copies one element into shared memory, or writes zero there and reads nothing. A whole chunk bypasses L1.
template <int Bytes>
CKGEN_DEVICE void copy_element(u32 to, const char* from, bool is_inside) {
  if constexpr (Bytes == 16)
    asm volatile(
        "{.reg .pred outside; setp.eq.u32 outside, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, outside;}" ::"r"(
            to),
        "l"(from), "r"(int(is_inside))
        : "memory");
  else
    asm volatile(
        "{.reg .pred outside; setp.eq.u32 outside, %3, 0; cp.async.ca.shared.global [%0], [%1], %2, outside;}" ::"r"(
            to),
        "l"(from), "n"(Bytes), "r"(int(is_inside))
        : "memory");
}

// Keeps the barrier's phase open until this thread's copies so far have landed.
CKGEN_DEVICE void hold_for_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

// prefetch.L1 does not reach L1, but a copy does. So this copies a word to `scratch`, and needs `wait_for_copies`.
CKGEN_DEVICE void prefetch_to_l1(const char* address, char* scratch) {
  copy_element<4>(shared_address(scratch), address, true);
}

CKGEN_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

CKGEN_DEVICE void store_box(const TensorMap& map, Corner at, u32 from) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
               "r"(at.along), "r"(at.line), "r"(at.batch), "r"(from)
               : "memory");
}

CKGEN_DEVICE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Until at most `Pending` of this thread's groups of stores still read shared memory.
template <int Pending>
CKGEN_DEVICE void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// Orders this thread's ordinary reads and writes of shared memory before those of TMA and wgmma, the async proxy.
CKGEN_DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Four 8x8 matrices of 16-bit elements. Lane i gives the address of row i % 8 of matrix i / 8.
CKGEN_DEVICE void store_matrices(u32 row, const Pack<u32, 4>& words) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(words.at[0]),
               "r"(words.at[1]), "r"(words.at[2]), "r"(words.at[3])
               : "memory");
}

// `top` and `bottom` are the lane's two rows of A, and of the accumulators.
CKGEN_DEVICE void mma_m16n8k4_f64(f64 top, f64 bottom, f64 b, f64x2& top_acc, f64x2& bottom_acc) {
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(top_acc.at[0]), "+d"(top_acc.at[1]), "+d"(bottom_acc.at[0]), "+d"(bottom_acc.at[1])
      : "d"(top), "d"(bottom), "d"(b));
}

CKGEN_DEVICE void begin_wgmma() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
CKGEN_DEVICE void commit_wgmma() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
CKGEN_DEVICE void wait_for_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// The compiler cannot see that wgmma writes its accumulators late. This keeps their uses on their side of a wait.
CKGEN_DEVICE void fence_operand(f32& value) { asm volatile("" : "+f"(value)::"memory"); }
CKGEN_DEVICE void fence_operand(u32& value) { asm volatile("" : "+r"(value)::"memory"); }
CKGEN_DEVICE void fence_operand(i32& value) { asm volatile("" : "+r"(value)::"memory"); }

template <class T, int N>
CKGEN_DEVICE void fence_operand(T (&acc)[N]) {
  CKGEN_UNROLL
  for (int i = 0; i < N; ++i) fence_operand(acc[i]);
}

// The assembler moves nothing across a profiler's event, which otherwise does nothing.
CKGEN_DEVICE void fence_schedule() { asm volatile("pmevent 0;" ::: "memory"); }

template <int Registers>
CKGEN_DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
CKGEN_DEVICE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

}  // namespace ckgen
