# Finds what the libraries need. Nothing is downloaded.

if(SKBUILD)
  string(CONCAT RANKMETER_WITHOUT_ROOT "Without root, this installs all that pip needs to build "
                "rankmeter, where pip then finds it:\n  ${RANKMETER_TOOLCHAIN_COMMAND}")
else()
  set(RANKMETER_WITHOUT_ROOT "Without root, see docs/guides/installing.md.")
endif()

# Ends the configuration, and says how to get what is missing, unless the condition holds.
macro(rankmeter_require condition what package)
  if(NOT ${condition})
    message(FATAL_ERROR "rankmeter needs ${what}. On Debian: apt install ${package}\n"
                        "${RANKMETER_WITHOUT_ROOT}")
  endif()
endmacro()

set(compiler_is_recent ON)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11)
  set(compiler_is_recent OFF)
endif()
rankmeter_require(compiler_is_recent "GCC 11 or later, not ${CMAKE_CXX_COMPILER_VERSION}" g++)

find_package(Threads REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/PrivateCopies.cmake)
find_package(hwy QUIET)
rankmeter_require(hwy_FOUND Highway libhwy-dev)
find_package(PNG QUIET)
rankmeter_require(PNG_FOUND libpng libpng-dev)

set(RANKMETER_WITH_MPI OFF)
if(RANKMETER_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
  if(NOT RANKMETER_MPI STREQUAL "AUTO")
    rankmeter_require(MPI_CXX_FOUND MPI libopenmpi-dev)
  endif()
  set(RANKMETER_WITH_MPI ${MPI_CXX_FOUND})
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Cuda.cmake)
