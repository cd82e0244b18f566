# PyPI's unmodified torch on the emulator.
if(NOT RANKMETER_PYTHON OR NOT RANKMETER_TORCH)
  return()
endif()

# torch loads the driver by this name, and finds its functions in the emulator, which this needs.
add_library(emulated_driver SHARED ../../emulator/versioned_calls.cpp)
rankmeter_configure(emulated_driver)
set_target_properties(emulated_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_link_libraries(emulated_driver PRIVATE cuda_emulator)
file(GLOB runtime_header ${LibTorch_CONFIG_DIR}/../../../../nvidia/*/include/cuda_runtime_api.h)
if(NOT runtime_header)
  message(FATAL_ERROR "The tests need PyPI's torch for CUDA, which tests/run.sh installs.")
endif()
list(GET runtime_header 0 runtime_header)
cmake_path(GET runtime_header PARENT_PATH runtime_headers)
target_include_directories(emulated_driver SYSTEM BEFORE PRIVATE ${runtime_headers})

set(emulated ${CMAKE_CURRENT_BINARY_DIR}/python)
rankmeter_python_package(rankmeter_python_emulated rankmeter_emulated ${emulated})

rankmeter_test_program(libtorch_cuda_test SOURCES libtorch_test.cpp
                       LIBRARIES rankmeter.torch rankmeter.comm.c10d rankmeter_emulated
                                 LibTorch::LibTorch GTest::gmock GTest::gtest_main)

# Loaded first, the emulator's functions take the place of those of torch's CUDA runtime and NCCL.
set(on_emulator PYTHONPATH=${emulated}
    TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC=0  # Segments that can be shared would need NVML.
    LD_PRELOAD=$<TARGET_SONAME_FILE:emulated_driver>:$<TARGET_FILE:cuda_emulator>)

# torch_cuda_test(name file [VARIABLE=value...])
function(torch_cuda_test name file)
  rankmeter_pytest(torch_cuda.${name} ${file} ENVIRONMENT ${on_emulator} ${ARGN})
endfunction()

torch_cuda_test(native one_process)
torch_cuda_test(expandable_segments one_process RANKMETER_EMULATOR_ORDER=others_first
                PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True)
torch_cuda_test(cuda_malloc_async one_process PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync
                "PYTEST_ADDOPTS=-m 'not graph_trees'")
torch_cuda_test(start test_start.py)
torch_cuda_test(ranks test_ranks.py)
torch_cuda_test(doctor test_doctor.py)
torch_cuda_test(libtorch test_libtorch.py)
torch_cuda_test(accelerate test_accelerate.py)
torch_cuda_test(example test_example.py)
torch_cuda_test(summary_writer test_summary_writer.py)
torch_cuda_test(transformers test_transformers.py)
torch_cuda_test(lightning test_lightning.py)
torch_cuda_test(suite ../../gpu/test_suite_with_torch.py)
