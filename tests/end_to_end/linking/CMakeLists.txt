# Small trainers that are built against an installation, as their maintainers would build them.
if(NOT (RANKMETER_INSTALL AND RANKMETER_WITH_CUDA AND RANKMETER_PYTHON AND RANKMETER_TORCH))
  return()
endif()

# librankmeter.so with its CUDA side on the emulator, and the example's kernels for the emulator.
rankmeter_shared(rankmeter_emulated_shared rankmeter FOLDERS runtime c LIBRARIES rankmeter_emulated)
target_link_options(rankmeter_emulated_shared PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/emulator.map)
add_library(example_kernels MODULE)
rankmeter_emulated_sources(example_kernels example_kernels.cu)
rankmeter_configure(example_kernels)

rankmeter_pytest(linking . TIMEOUT 1800 ENVIRONMENT CXX=${CMAKE_CXX_COMPILER}
                 NVCC=${CMAKE_CUDA_COMPILER} NCCL_INCLUDE=${RANKMETER_NCCL_INCLUDE}
                 MPICXX=${MPI_CXX_COMPILER}
                 RANKMETER_EMULATOR=$<TARGET_FILE:cuda_emulator>
                 RANKMETER_EMULATED=$<TARGET_FILE_DIR:rankmeter_emulated_shared>
                 RANKMETER_EXAMPLE_KERNELS=$<TARGET_FILE:example_kernels>)

# Never built here: it gives clang-tidy the flags for the programs' sources, and the example's.
add_library(linking_programs OBJECT EXCLUDE_FROM_ALL programs/pipeline.cpp neighbours/main.cpp)
rankmeter_emulated_sources(linking_programs ${rankmeter_SOURCE_DIR}/examples/cuda/train.cu)
target_link_libraries(linking_programs PRIVATE rankmeter::mpi)
