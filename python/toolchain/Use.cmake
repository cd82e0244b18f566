# For pip's build, before project(). Where an environment of packages.txt is installed, the build
# takes its compilers and libraries, and makes a package that needs only glibc 2.28.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/packages.txt packages REGEX "^[^#]")
list(JOIN packages " " packages)
if(DEFINED ENV{RANKMETER_TOOLCHAIN})
  set(folder "$ENV{RANKMETER_TOOLCHAIN}")
else()
  set(folder ~/.cache/rankmeter/toolchain)
endif()
set(RANKMETER_TOOLCHAIN_COMMAND "micromamba create -y -p ${folder} -c conda-forge ${packages}")

if(folder STREQUAL "")
  return()
endif()
file(REAL_PATH "${folder}" folder EXPAND_TILDE)
# Under this name CMake finds the environment's own ar and strip beside it.
file(GLOB compiler "${folder}/bin/*-conda-linux-gnu-g++")
if(NOT compiler)
  if(DEFINED ENV{RANKMETER_TOOLCHAIN})
    message(FATAL_ERROR "RANKMETER_TOOLCHAIN names ${folder}, which has no compiler. Make it by:\n"
                        "  ${RANKMETER_TOOLCHAIN_COMMAND}")
  endif()
  return()
endif()

message(STATUS "rankmeter: building with the compilers and libraries in ${folder}")
set(RANKMETER_TOOLCHAIN ${folder})
set(CMAKE_CXX_COMPILER ${compiler})
set(CMAKE_CUDA_HOST_COMPILER ${compiler})
set(CMAKE_CUDA_COMPILER ${folder}/bin/nvcc)
set(CUDAToolkit_ROOT ${folder})
list(PREPEND CMAKE_PREFIX_PATH ${folder})

# conda-forge's compiled spdlog needs a new libstdc++, so only its headers are used.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-USPDLOG_COMPILED_LIB>)
# libgcc_s stays the system's, since a process must have one unwinder.
add_link_options(-static-libstdc++ LINKER:--as-needed)
