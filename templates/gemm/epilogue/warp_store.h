// StagedStore for wgmma's accumulators. Like TmaStore, it stages them by stmatrix, and stores whole chunks of rows that
// start anywhere.
#pragma once

#include "gemm/epilogue/staged_store.h"
#include "gemm/epilogue/tma_store.h"

namespace ckgen {

template <class Config, class Subtile>
struct WarpStore : StagedStore<Config, Subtile> {
  const GemmArguments& args;

  CKGEN_DEVICE WarpStore(const GemmArguments& arguments, char* staging)
      : StagedStore<Config, Subtile>(arguments, staging), args(arguments) {}

  // Whether `write_box` will do.
  template <class T>
  static CKGEN_DEVICE bool takes_boxes(const Matrix& matrix, const Work& work) {
    return is_vectorizable<T, Staging<Subtile, T>::kWidth>(matrix, work);
  }

  template <class T>
  CKGEN_DEVICE char* put(const Pack<T, Subtile::kCount>& values) const {
    char* staged = this->acquire();
    if constexpr (sizeof(T) == 2)
      TmaStore<Config, Subtile>::put_matrices(staged, values);
    else
      Staging<Subtile, T>::put(staged, values);
    wave_barrier();
    return staged;
  }

  template <int Output, class T>
  CKGEN_DEVICE void write_box(const Work& work, const Pack<T, Subtile::kCount>& values) const {
    using Layout = Staging<Subtile, T>;
    Layout::for_each_chunk(put(values), Output ? args.out2 : args.out, work,
                           [](int, bool is_inside, char* global, char* at) {
                             store_if(is_inside, global, load<Words<typename Layout::Chunk>, kShared>(at));
                           });
  }

  template <int Output, class T>
  CKGEN_DEVICE void write(const Matrix& matrix, const Work& work, const Pack<T, Subtile::kCount>& values) const {
    TmaStore<Config, Subtile>::template drain<T>(put(values), matrix, work);
  }
};

}  // namespace ckgen
