# Once, wherever ckgen is installed. Keep the folder that it writes with the rest of your source:
#   ckgen export kernels.yaml --target gfx942 --source --no-fallbacks --out ckgen
# From then on, with no Python:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/opt/rocm && cmake --build build -j && build/linear_layer
cmake_minimum_required(VERSION 3.17)
project(linear_layer CXX)

add_subdirectory(ckgen)

find_library(HIP_RUNTIME amdhip64 REQUIRED)
find_path(HIP_HEADERS hip/hip_runtime_api.h REQUIRED)
add_executable(linear_layer linear_layer.cpp)
target_compile_definitions(linear_layer PRIVATE __HIP_PLATFORM_AMD__)
target_include_directories(linear_layer SYSTEM PRIVATE ${HIP_HEADERS})
target_link_libraries(linear_layer ckgen::ckgen ${HIP_RUNTIME})
