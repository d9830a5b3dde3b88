// Passes values between lanes. On a GPU the rest only steer the compiler.
#pragma once

#include <target.h>

namespace ckgen {

// No other wave moves while one passes its own barriers, so all can share the array.
inline const int* values_of_lanes(int value) {
  static int values[kWaveSize];
  wave_barrier();
  values[thread_index() % kWaveSize] = value;
  wave_barrier();
  return values;
}
inline int from_lane(int value, int lane) { return values_of_lanes(value)[lane]; }
inline int count_lanes(bool is_counted) {
  const int* values = values_of_lanes(is_counted);
  int count = 0;
  for (int lane = 0; lane < kWaveSize; ++lane) count += values[lane];
  return count;
}

template <class T>
inline T opaque(T value) {
  return value;
}
inline u32 opaque_lane_index() { return thread_index() % kWaveSize; }
inline void keep_branch() {}
inline int opaque_uniform(int value) { return value; }
template <class Arguments>
inline const Arguments& reloaded_arguments(const Arguments& arguments) {
  return arguments;
}
template <class T>
inline const T& reloaded_constant(const T& value) {
  return value;
}

}  // namespace ckgen
