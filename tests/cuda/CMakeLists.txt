find_package(CUDAToolkit QUIET)

# The library with its CUDA side on the emulator. Link it in place of rankmeter::rankmeter.
rankmeter_library(rankmeter_emulated ${rankmeter_SOURCE_DIR}/src/assembly.cpp
                  ${RANKMETER_CUDA_HOST_SOURCES})
rankmeter_emulated_sources(rankmeter_emulated ${RANKMETER_CUDA_KERNELS})
target_link_libraries(rankmeter_emulated PRIVATE rankmeter_sinks rankmeter_core fmt::fmt)

# In place of rankmeter::mpi.
rankmeter_library(rankmeter_emulated_mpi ${rankmeter_SOURCE_DIR}/src/mpi/communicator.cpp)
target_link_libraries(rankmeter_emulated_mpi PUBLIC rankmeter_emulated MPI::MPI_CXX)

# These two name nothing of the emulator's, and are linked with the real runtime as well.
rankmeter_test_library(rankmeter_device_memory device_memory.cpp)
rankmeter_test_library(rankmeter_cuda_tests graphs_test.cpp kernels_test.cpp ranks_test.cpp
                       streams_test.cpp)
foreach(objects rankmeter_device_memory rankmeter_cuda_tests)
  target_include_directories(${objects} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
endforeach()
target_link_libraries(rankmeter_cuda_tests PUBLIC GTest::gtest MPI::MPI_CXX)

set(cuda_objects rankmeter_cuda_tests rankmeter_mpi_main rankmeter_device_memory)
set(contract_objects rankmeter_contract_tests rankmeter_model rankmeter_mpi_main
                     rankmeter_device_memory)

rankmeter_test_program(cuda_tests SANITIZE SOURCES costs_test.cpp deadlocks_test.cpp faults_test.cpp
                       LIBRARIES ${cuda_objects} rankmeter_emulated_mpi GTest::gmock)
rankmeter_test_program(contract_tests_emulated
                       LIBRARIES ${contract_objects} rankmeter_emulated_mpi)
rankmeter_test_program(readback_job_emulated
                       LIBRARIES rankmeter_readback_job rankmeter_device_memory rankmeter_emulated_mpi)
rankmeter_test_program(cuda_start_test SOURCES start_test.cpp
                       LIBRARIES rankmeter_emulated GTest::gmock GTest::gtest_main)
rankmeter_test_program(cuda_attach_test SANITIZE SOURCES attach_test.cpp
                       LIBRARIES rankmeter_emulated GTest::gmock GTest::gtest_main)
rankmeter_test_program(print_device_buckets SOURCES print_device_buckets.cpp
                       LIBRARIES rankmeter_emulated)

# tests/gpu/run.sh runs these two.
if(RANKMETER_WITH_CUDA)
  rankmeter_test_program(cuda_tests_real SOURCES huge_test.cpp
                         LIBRARIES ${cuda_objects} rankmeter::mpi)
  rankmeter_test_program(contract_tests_real LIBRARIES ${contract_objects} rankmeter::mpi)
  rankmeter_pytest(cuda.architectures test_architectures.py ENVIRONMENT NVCC=${CMAKE_CUDA_COMPILER})
endif()

# cuda_test(name filter order transport [rankmeter_test's options])
function(cuda_test name filter order transport)
  rankmeter_test(cuda.${name} ${ARGN} COMMAND $<TARGET_FILE:cuda_tests> --gtest_filter=${filter}
    ENVIRONMENT RANKMETER_EMULATOR_ORDER=${order} RANKMETER_TEST_TRANSPORT=${transport})
endfunction()

cuda_test(kernels "Kernels.*:Layouts.*-*.Large*" lazy host RANKS 1 SANITIZE)
cuda_test(kernels.large "Kernels.Large*" lazy host RANKS 1)
cuda_test(streams.alone "Streams.*:Graphs.*" others_first host RANKS 1 SANITIZE)
cuda_test(ranks "Ranks.*:Faults.NcclErrors*" lazy nccl RANKS 4 SANITIZE)
cuda_test(lazy.nccl "Streams.*:Graphs.*:Costs.*:Faults.*" lazy nccl RANKS 4)
cuda_test(lazy.host "Streams.*:Graphs.*:Costs.*:Ranks.*" lazy host RANKS 4)
cuda_test(others_first.nccl "Streams.*:Graphs.*:Ranks.*" others_first nccl RANKS 4)
cuda_test(deadline "Deadline.*" lazy nccl RANKS 4)
cuda_test(deadlocks "Deadlocks.*" lazy nccl RANKS 4 SANITIZE)
rankmeter_test(cuda.attach SANITIZE COMMAND cuda_attach_test)
rankmeter_test(cuda.start COMMAND cuda_start_test)
rankmeter_pytest(cuda.numpy ../kernels/test_buckets.py
                 ENVIRONMENT RANKMETER_TEST_JOB=print_device_buckets)

foreach(transport nccl host)
  rankmeter_test(contract.cuda.${transport} COMMAND $<TARGET_FILE:contract_tests_emulated> RANKS 4
                 ENVIRONMENT RANKMETER_TEST_TRANSPORT=${transport})
endforeach()
rankmeter_pytest(readback.cuda ../contract/test_readback.py
                 ENVIRONMENT RANKMETER_TEST_JOB=readback_job_emulated RANKMETER_TEST_TRANSPORT=nccl)
