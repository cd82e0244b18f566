# Finds nvcc, and sets RANKMETER_WITH_CUDA. NCCL is loaded at run time, so a build needs none of it.

# The tests build these a second time, on the emulator.
file(GLOB RANKMETER_CUDA_KERNELS CONFIGURE_DEPENDS ${rankmeter_SOURCE_DIR}/kernels/cuda/*.cu)
file(GLOB_RECURSE RANKMETER_CUDA_HOST_SOURCES CONFIGURE_DEPENDS
     ${rankmeter_SOURCE_DIR}/src/cuda/*.cpp)
list(FILTER RANKMETER_CUDA_HOST_SOURCES EXCLUDE REGEX "/absent\\.cpp$")

# Machine code for every card from V100 on that this nvcc knows, and the newest's PTX for later ones.
# CMake's own `all` includes older cards, for which the kernels do not compile.
function(rankmeter_all_architectures result)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE listing
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" cards "${listing}")
  list(FILTER cards EXCLUDE REGEX "^[1-6].$")
  list(REMOVE_DUPLICATES cards)
  list(SORT cards COMPARE NATURAL)
  list(POP_BACK cards newest)
  list(TRANSFORM cards APPEND -real)
  set(${result} ${cards} ${newest} PARENT_SCOPE)
endfunction()

set(RANKMETER_WITH_CUDA OFF)
if(RANKMETER_CUDA)
  find_package(CUDAToolkit 12.0 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(RANKMETER_WITH_CUDA ON)
  elseif(RANKMETER_CUDA STREQUAL "AUTO")
    message(STATUS "rankmeter: no nvcc of CUDA 12.0 or later, so values must be in host memory")
  else()
    message(FATAL_ERROR "RANKMETER_CUDA needs CUDA 12.0 or later. Put its nvcc on the PATH, or "
                        "set CUDAToolkit_ROOT.")
  endif()
endif()

if(RANKMETER_WITH_CUDA)
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    rankmeter_all_architectures(CMAKE_CUDA_ARCHITECTURES)
  endif()
  # Targets link CUDA::cudart_static by name, which also reaches projects that do not enable CUDA.
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  endif()
  enable_language(CUDA)
endif()

# The settings for a target's .cu files. A kernel that spills or uses local memory is warned of.
function(rankmeter_configure_cuda target)
  set_target_properties(${target} PROPERTIES CUDA_STANDARD 17 CUDA_STANDARD_REQUIRED ON
                                             CUDA_RUNTIME_LIBRARY None)
  set(flags -Xptxas=-warn-spills,-warn-lmem-usage -Xcompiler=-Wall,-Wextra
            -Xfatbin=-compress-all --threads=0)
  if(RANKMETER_WERROR)
    list(APPEND flags -Werror=all-warnings -Xptxas=-Werror)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endfunction()
