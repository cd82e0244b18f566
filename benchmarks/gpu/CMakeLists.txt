# tests/gpu/run.sh builds and runs this.
rankmeter_executable(gpu_benchmarks main.cpp workload.cu cub.cu)
target_link_libraries(gpu_benchmarks PRIVATE rankmeter::mpi rankmeter_core rankmeter.fmt
                                             CUDA::cudart_static)
set_target_properties(gpu_benchmarks PROPERTIES CUDA_STANDARD 17 CUDA_STANDARD_REQUIRED ON
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
