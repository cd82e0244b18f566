# Every *_test.cpp is found, and all of its suites run. Its folder says how:
#   here       on the emulator with any transport and number of ranks, and on a real GPU
#   emulated/  on four emulated ranks, which lets it count calls and plant faults
#   start/     in a process of its own, in which nothing has used the emulator yet
find_package(CUDAToolkit QUIET)

# The library with its CUDA side on the emulator. Link it in place of rankmeter::rankmeter.
set(host_side rankmeter.cuda)
if(NOT RANKMETER_WITH_CUDA)
  set(host_side rankmeter_cuda_host_side)
  add_library(${host_side} OBJECT ${RANKMETER_CUDA_HOST_SOURCES})
  rankmeter_configure(${host_side})
  rankmeter_precompile(${host_side})
  target_include_directories(${host_side} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(${host_side} PRIVATE rankmeter.fmt)
endif()
rankmeter_library(rankmeter_emulated $<TARGET_OBJECTS:rankmeter.runtime>
                  $<TARGET_OBJECTS:rankmeter.c> $<TARGET_OBJECTS:${host_side}>)
rankmeter_emulated_sources(rankmeter_emulated ${RANKMETER_CUDA_KERNELS})
target_link_libraries(rankmeter_emulated PRIVATE rankmeter_sinks rankmeter_core rankmeter.fmt)

# In place of rankmeter::mpi.
rankmeter_archive(rankmeter_emulated_mpi FOLDERS comm.mpi)
target_link_libraries(rankmeter_emulated_mpi PUBLIC rankmeter_emulated MPI::MPI_CXX)

# These two name nothing of the emulator's, and are linked with the real runtime as well.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
rankmeter_test_library(rankmeter_cuda_tests ${sources})
rankmeter_test_library(rankmeter_device_memory device_memory.cpp)
foreach(objects rankmeter_device_memory rankmeter_cuda_tests)
  target_include_directories(${objects} SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
endforeach()
target_link_libraries(rankmeter_cuda_tests PUBLIC GTest::gtest MPI::MPI_CXX)

# cuda_test(name program order transport ranks filter [rankmeter_test's options])
function(cuda_test name program order transport ranks filter)
  rankmeter_test(cuda.${name} RANKS ${ranks} ${ARGN}
    COMMAND $<TARGET_FILE:${program}> --gtest_filter=${filter}
    ENVIRONMENT RANKMETER_EMULATOR_ORDER=${order} RANKMETER_TEST_TRANSPORT=${transport})
endfunction()

set(job rankmeter_mpi_main rankmeter_device_memory rankmeter_emulated_mpi)
rankmeter_test_program(cuda_tests SANITIZE LIBRARIES rankmeter_cuda_tests ${job})
# A test whose name begins with Large takes too long under the sanitizers.
cuda_test(large             cuda_tests lazy         host 1 *.Large*)
cuda_test(alone             cuda_tests others_first host 1 -*.Large* SANITIZE)
cuda_test(lazy.nccl         cuda_tests lazy         nccl 4 -*.Large* SANITIZE)
cuda_test(lazy.host         cuda_tests lazy         host 4 -*.Large* SLOW)
cuda_test(others_first.nccl cuda_tests others_first nccl 4 -*.Large* SLOW)

file(GLOB sources CONFIGURE_DEPENDS emulated/*_test.cpp)
rankmeter_test_program(cuda_emulated_tests SANITIZE SOURCES ${sources} LIBRARIES ${job} GTest::gmock)
cuda_test(emulated.nccl cuda_emulated_tests lazy nccl 4 * SANITIZE)
cuda_test(emulated.host cuda_emulated_tests lazy host 4 * SLOW)

file(GLOB sources CONFIGURE_DEPENDS start/*_test.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM program)
  string(REPLACE _test "" name ${program})
  rankmeter_test_program(cuda_${program} SANITIZE SOURCES ${source}
                         LIBRARIES rankmeter_emulated GTest::gmock_main)
  rankmeter_test(cuda.${name} SANITIZE COMMAND cuda_${program})
endforeach()

rankmeter_test_program(print_device_buckets SOURCES print_device_buckets.cpp
                       LIBRARIES rankmeter_emulated)
rankmeter_pytest(cuda.numpy ../kernels/test_buckets.py
                 ENVIRONMENT RANKMETER_TEST_JOB=print_device_buckets)
if(RANKMETER_WITH_CUDA)
  rankmeter_pytest(cuda.architectures test_architectures.py ENVIRONMENT NVCC=${CMAKE_CUDA_COMPILER}
                   RANKMETER_CUDA_LIBRARY=$<TARGET_FILE:rankmeter_cuda>)
endif()
