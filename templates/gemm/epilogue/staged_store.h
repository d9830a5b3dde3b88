// The store policy that goes through the wave's own shared memory, so that each lane stores a chunk of a row.
//
//   wave barrier ─► lanes write their values ─► wave barrier ─► lanes read chunks, and store them
#pragma once

#include "gemm/epilogue/staging.h"

namespace ckgen {

template <class Config, class Subtile>
struct StagedStore {
  template <class T>
  static constexpr bool kCanStage =
      Staging<Subtile, T>::kIsPossible && Staging<Subtile, T>::kBytes <= Config::kStagingBytes;

  char* const memory;

  CKGEN_DEVICE StagedStore(const GemmArguments&, char* staging) : memory(staging) {}

  CKGEN_DEVICE char* acquire() const {
    wave_barrier();
    return memory;
  }

  template <int Output, class T>
  CKGEN_DEVICE void write(const Matrix& matrix, const WorkOf<Subtile>& work,
                          const Pack<T, Subtile::kCount>& values) const {
    static_assert(kCanStage<T>);
    Staging<Subtile, T>::put(acquire(), values);
    wave_barrier();
    Staging<Subtile, T>::drain(memory, matrix, work);
  }

  CKGEN_DEVICE void finish() const {}
};

}  // namespace ckgen
