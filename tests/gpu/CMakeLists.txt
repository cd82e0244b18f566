if(NOT RANKMETER_WITH_CUDA OR RANKMETER_SANITIZE)
  return()
endif()

rankmeter_test_program(gpu_probe SOURCES probe.cpp LIBRARIES CUDA::cudart_static MPI::MPI_CXX)

rankmeter_test_program(gpu_probe_emulated SOURCES probe.cpp
                       LIBRARIES rankmeter_emulator MPI::MPI_CXX)
rankmeter_test_program(gpu_sample_emulated SOURCES sample_test.cpp
                       LIBRARIES rankmeter_emulator GTest::gtest_main MPI::MPI_CXX)
rankmeter_test_program(gpu_benchmarks_emulated
                       SOURCES ${rankmeter_SOURCE_DIR}/benchmarks/gpu/main.cpp without_cub.cpp
                       LIBRARIES rankmeter_emulated_mpi rankmeter_core fmt::fmt)
rankmeter_emulated_sources(gpu_benchmarks_emulated ${rankmeter_SOURCE_DIR}/benchmarks/gpu/workload.cu)
rankmeter_pytest(gpu.suite test_suite.py)

if(RANKMETER_BENCHMARKS AND RANKMETER_PYTHON)  # The bundle holds them.
  rankmeter_pytest(gpu.without_gpu test_without_gpu.py)
endif()
