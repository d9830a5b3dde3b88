// The emulator's interface: to the kernels that it runs, and to Python.
#pragma once

#include "abi/types.h"

namespace ckgen {

enum Encoding { kF16, kBf16, kF32, kTf32, kF64, kI8, kF8e4m3, kF8e5m2, kF8e4m3fnuz, kF8e5m2fnuz, kF4e2m1 };
enum Wiring { kMfma, kWmmaRdna3, kWmmaRdna4, kMmaSync, kScaledMfma };

// As in an instruction's record, in hardware/instructions.py.
struct Arithmetic {
  i32 flushes_subnormals;
  i32 adds_ones_complement;
};

struct MatrixShape {
  i32 wiring;
  i32 encoding;
  i32 m;
  i32 n;
  i32 k;
  Arithmetic arithmetic;
  i32 encoding_of_b;  // for kScaledMfma, whose `encoding` is A's alone
};

// One lane's registers in a matrix instruction.
struct MatrixOperands {
  char* a;
  char* b;
  char* acc;
  // In E8M0, for kScaledMfma.
  u32 scale_a;
  u32 scale_b;
};

// One lane's part in a wgmma. A and B are matrix descriptors, unless `a_registers` holds the lane's share of A.
struct WgmmaOperands {
  i32 encoding;
  i32 n;
  i32 is_a_transposed;
  i32 is_b_transposed;
  i32 accumulates;
  u64 a;
  u64 b;
  char* a_registers;
  char* acc;
};

// A box of a tensor map, and where it lies in shared memory.
struct BoxCopy {
  char* map;
  i32 corner[3];
  u32 shared;
};

struct Allocation {
  u64 begin;
  u64 end;
};

enum AccessKind { kSharedRead, kSharedWrite };

// One lane's access to shared memory. The lanes of one wave-wide instruction share `round` and `ordinal`.
struct SharedAccess {
  i32 round;
  i32 ordinal;
  i32 lane;
  i32 kind;
  i32 bytes;
  i32 offset;
};

struct Emulation {
  char* kernel;
  char* arguments;
  u32 grid[2];
  i32 threads;
  i32 wave_size;
  i32 shared_bytes;
  // Blocks that run together, and reach each other's shared memory. Zero counts as one.
  i32 cluster;
  // Whether the launch before this one may still be running, as with programmatic dependent launch.
  i32 overlaps_previous;
  u32 seed;
  // The only global memory that the kernel may touch.
  char* allocations;
  i32 allocation_count;
  // Room for a SharedAccess for each access. Those past the capacity are counted but not written.
  char* trace;
  i64 trace_capacity;
  i64 trace_length;
  char fault[256];
};

extern "C" {
// Returns whether the launch ran to its end. If not, `fault` says why.
bool ckgen_emulate(Emulation* emulation);

int ckgen_emu_thread();
u32 ckgen_emu_block(int axis);
char* ckgen_emu_shared();
void ckgen_emu_global_access(const char* address, int bytes, bool is_write);
void ckgen_emu_shared_access(const char* address, int bytes, bool is_write);
void ckgen_emu_global_read(const char* address, int bytes, int alignment);
// Starts to copy a chunk, or zeros if `from` is null, to shared memory.
void ckgen_emu_copy(const char* from, char* to);
void ckgen_emu_wait_for_copies(int pending);
void ckgen_emu_block_barrier();
void ckgen_emu_wait_for_previous_launch();
void ckgen_emu_wave_barrier();
void ckgen_emu_matrix(const MatrixShape* shape, MatrixOperands operands);
f32 ckgen_emu_decode(const void* element, int encoding);
u16 ckgen_emu_encode(f32 value, int encoding);

// Hopper. An address in shared memory has its block's rank in the cluster in its top byte.
int ckgen_emu_rank();
void ckgen_emu_named_barrier(int id, int threads, bool waits);
void ckgen_emu_cluster_barrier();
void ckgen_emu_mbarrier_init(u32 barrier, int arrivals);
void ckgen_emu_mbarrier_invalidate(u32 barrier);
void ckgen_emu_mbarrier_arrive(u32 barrier, int expected_bytes);
void ckgen_emu_mbarrier_wait(u32 barrier, u32 parity);
void ckgen_emu_proxy_fence();
// Stands in for cuTensorMapEncodeTiled.
int ckgen_emu_encode_tensor_map(void* map, int type, u32 rank, char* address, const u64* extents, const u64* strides,
                                const u32* box, const u32* steps, int interleave, int swizzle, int promotion, int fill);
void ckgen_emu_load_box(BoxCopy copy, u32 barrier, u32 blocks);
void ckgen_emu_store_box(BoxCopy copy);
void ckgen_emu_commit_stores();
void ckgen_emu_wait_for_stores(int pending);
// cp.async. A null `from` gives zeros.
void ckgen_emu_copy_element(u32 to, const char* from, int bytes);
// cp.async in groups. The bytes after the first `valid` become zeros.
void ckgen_emu_copy_in_group(u32 to, const char* from, int bytes, int valid);
void ckgen_emu_commit_copies();
void ckgen_emu_wait_for_copy_groups(int pending);
void ckgen_emu_hold_for_copies(u32 barrier);
void ckgen_emu_send(u32 to, const void* from, int bytes, u32 barrier);
void ckgen_emu_wgmma(const WgmmaOperands* operands);
void ckgen_emu_commit_wgmma();
void ckgen_emu_wait_for_wgmma(int pending);
}

}  // namespace ckgen
