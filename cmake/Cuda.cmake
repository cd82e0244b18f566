# Finds nvcc, and sets RANKMETER_WITH_CUDA. NCCL is loaded at run time, so a build needs none of it.

# The tests build these a second time, on the emulator.
file(GLOB RANKMETER_CUDA_KERNELS CONFIGURE_DEPENDS ${rankmeter_SOURCE_DIR}/kernels/cuda/*.cu)
file(GLOB_RECURSE RANKMETER_CUDA_HOST_SOURCES CONFIGURE_DEPENDS
     ${rankmeter_SOURCE_DIR}/src/cuda/*.cpp)
list(FILTER RANKMETER_CUDA_HOST_SOURCES EXCLUDE REGEX "/absent\\.cpp$")

# Machine code for every card from V100 on that this nvcc knows, and the newest's PTX for later ones.
# CMake's own `all` includes older cards, for which the kernels do not compile. All cards take about
# three minutes of one core. nvcc 12.9 and 13.0 have been tried.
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

# nvcc refuses a host compiler that is newer than it knows, and enable_language then fails with pages
# of log and no remedy. This asks first, with the settings that enable_language would take.
function(rankmeter_check_host_compiler)
  if(CMAKE_CUDA_COMPILER_LOADED OR RANKMETER_NVCC_WORKS)
    return()
  endif()
  separate_arguments(nvcc UNIX_COMMAND "$ENV{CUDACXX}")
  if(CMAKE_CUDA_COMPILER)
    set(nvcc ${CMAKE_CUDA_COMPILER})
  endif()
  set(hosts $ENV{CUDAHOSTCXX} ${CMAKE_CUDA_HOST_COMPILER})
  list(TRANSFORM hosts PREPEND -ccbin=)
  list(POP_FRONT hosts host)
  separate_arguments(flags UNIX_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")
  execute_process(COMMAND ${nvcc} ${host} ${flags} -E -x cu /dev/null OUTPUT_QUIET
                  ERROR_VARIABLE complaint)
  if(complaint MATCHES "unsupported [A-Za-z]+ version![^\n]*")
    string(REGEX REPLACE " *The nvcc flag.*" "" complaint "${CMAKE_MATCH_0}")
    message(FATAL_ERROR "nvcc ${CUDAToolkit_VERSION} refuses its host compiler: ${complaint}\n"
                        "Name an older one for the kernels alone, as with CUDAHOSTCXX=g++-12 in the "
                        "environment, or build for host memory only with -DRANKMETER_CUDA=OFF.")
  endif()
  set(RANKMETER_NVCC_WORKS ON CACHE INTERNAL "")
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
  rankmeter_check_host_compiler()
  enable_language(CUDA)
  # The toolkit's folders only. Those of an older host compiler would hide our compiler's libstdc++.
  set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES})
endif()

# The settings for a target's .cu files. A kernel that spills or uses local memory is warned of.
# With nvcc 12.9 the kernel for many tensors spills 20 bytes for sm_70 and sm_72.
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
