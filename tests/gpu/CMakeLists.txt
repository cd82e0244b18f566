if(NOT RANKMETER_WITH_CUDA OR RANKMETER_SANITIZE)
  return()
endif()

# What run.sh runs on a real GPU.
rankmeter_test_program(cuda_tests_real SOURCES huge_test.cpp
                       LIBRARIES rankmeter_cuda_tests rankmeter_mpi_main rankmeter_device_memory
                                 rankmeter::mpi CUDA::cudart_static)
rankmeter_test_program(contract_tests_real
                       LIBRARIES rankmeter_contract_tests rankmeter_model rankmeter_mpi_main
                                 rankmeter_device_memory rankmeter::mpi)
rankmeter_test_program(gpu_probe SOURCES probe.cpp LIBRARIES CUDA::cudart_static MPI::MPI_CXX)

rankmeter_test_program(gpu_probe_emulated SOURCES probe.cpp
                       LIBRARIES rankmeter_emulator MPI::MPI_CXX)
rankmeter_test_program(gpu_sample_emulated SOURCES sample_test.cpp
                       LIBRARIES rankmeter_emulator GTest::gtest_main MPI::MPI_CXX)
rankmeter_test_program(gpu_benchmarks_emulated
                       SOURCES ${rankmeter_SOURCE_DIR}/benchmarks/gpu/main.cpp without_cub.cpp
                       LIBRARIES rankmeter_emulated_mpi rankmeter_core rankmeter.fmt)
rankmeter_emulated_sources(gpu_benchmarks_emulated ${rankmeter_SOURCE_DIR}/benchmarks/gpu/workload.cu)
rankmeter_pytest(gpu.suite test_suite.py)

if(RANKMETER_BENCHMARKS AND RANKMETER_PYTHON)  # The bundle holds them.
  # It packs Debian's Open MPI 4, so a build from conda-forge has no bundle to test.
  set(checks test_without_gpu.py)
  if(MPIEXEC_EXECUTABLE MATCHES "/rankmeter/conda/")
    string(APPEND checks ::test_the_run_fails)
  endif()
  rankmeter_pytest(gpu.without_gpu ${checks})
endif()
