# For pip's build, before project(). Where an environment of packages.txt is installed, the build
# takes its compilers and libraries, and makes a package for any system with glibc 2.28.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/packages.txt packages REGEX "^[^#]")
list(JOIN packages " " words)
if("$ENV{RANKMETER_TOOLCHAIN}" STREQUAL "")
  set(folder ~/.cache/rankmeter/toolchain)
else()
  set(folder "$ENV{RANKMETER_TOOLCHAIN}")
endif()
set(RANKMETER_TOOLCHAIN_COMMAND "micromamba create -y -p ${folder} -c conda-forge ${words}")

if(NOT folder MATCHES "^[/~]")
  message(FATAL_ERROR "pip builds in another folder, so RANKMETER_TOOLCHAIN must be an absolute "
                      "path, not ${folder}")
endif()
file(REAL_PATH "${folder}" folder EXPAND_TILDE)
if(DEFINED ENV{RANKMETER_TOOLCHAIN})
  if("$ENV{RANKMETER_TOOLCHAIN}" STREQUAL "")
    string(PREPEND RANKMETER_TOOLCHAIN_COMMAND "unset RANKMETER_TOOLCHAIN\n  ")
    return()
  endif()
elseif(NOT EXISTS "${folder}")
  return()
endif()

if(folder MATCHES " ")
  message(FATAL_ERROR "conda-forge's GCC cannot link from a path with a space, as ${folder} is. "
                      "Make the toolchain elsewhere, and name it in RANKMETER_TOOLCHAIN.")
endif()
# With a part missing or out of date, the build would mix in the machine's libraries.
foreach(package IN LISTS packages)
  string(REPLACE "=" "-" record ${package})
  file(GLOB record "${folder}/conda-meta/${record}[-.]*.json")
  if(NOT record)
    message(FATAL_ERROR "The toolchain in ${folder} lacks ${package}. Make it anew by:\n"
                        "  ${RANKMETER_TOOLCHAIN_COMMAND}")
  endif()
endforeach()

# A loaded module or an active conda environment sets these for other compilers and libraries.
set(without env)
foreach(name CXXFLAGS CUDAFLAGS LDFLAGS CUDAHOSTCXX NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS CPATH
             CPLUS_INCLUDE_PATH LIBRARY_PATH GCC_EXEC_PREFIX PNG_ROOT Protobuf_ROOT ZLIB_ROOT absl_ROOT
             fmt_ROOT spdlog_ROOT)
  unset(ENV{${name}})
  string(APPEND without " -u ${name}")
endforeach()
set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ${without})
set_property(GLOBAL PROPERTY RULE_LAUNCH_LINK ${without})

message(STATUS "rankmeter: building with the compilers and libraries in ${folder}")
set(RANKMETER_TOOLCHAIN ${folder})
# Under this name CMake finds the environment's own ar and strip beside it.
file(GLOB compiler "${folder}/bin/*-conda-linux-gnu-g++")
set(CMAKE_CXX_COMPILER ${compiler})
set(CMAKE_CUDA_HOST_COMPILER ${compiler})
set(CMAKE_CUDA_COMPILER ${folder}/bin/nvcc)
set(CUDAToolkit_ROOT ${folder})
list(PREPEND CMAKE_PREFIX_PATH ${folder})

# libgcc_s stays the system's, since a process must have one unwinder.
add_link_options(-static-libstdc++ LINKER:--as-needed)
# With a static libstdc++, link-time optimisation would undo the --wrap in ../CMakeLists.txt.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
