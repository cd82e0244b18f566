# Finds libtorch: in LibTorch_ROOT, where find_package(Torch) found it, in CMAKE_PREFIX_PATH, or in
# Python's torch package, in that order. Torch's own package file is not loaded, since it demands a
# whole CUDA toolkit of its own version and changes the caller's compiler flags.
#
# The tests use PyPI's 2.16. conda-forge's CPU build of 2.13 has passed tests/torch/torch_test.cpp.
#
# Defines LibTorch::LibTorch, LibTorch_VERSION and LibTorch_WITH_CUDA.

find_path(LibTorch_CONFIG_DIR TorchConfig.cmake PATHS ${LibTorch_ROOT} $ENV{LibTorch_ROOT} ${Torch_DIR}
          PATH_SUFFIXES share/cmake/Torch NO_DEFAULT_PATH)
if(NOT LibTorch_CONFIG_DIR AND NOT LibTorch_ROOT)
  set(_libtorch_python ${Python_EXECUTABLE} python3)
  list(GET _libtorch_python 0 _libtorch_python)
  execute_process(
    COMMAND ${_libtorch_python} -c
            "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE _libtorch_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_path(LibTorch_CONFIG_DIR TorchConfig.cmake HINTS ${_libtorch_package}
            PATH_SUFFIXES share/cmake/Torch Torch)
endif()
mark_as_advanced(LibTorch_CONFIG_DIR)

if(LibTorch_CONFIG_DIR)
  get_filename_component(LibTorch_PREFIX ${LibTorch_CONFIG_DIR}/../../.. ABSOLUTE)
  file(STRINGS ${LibTorch_CONFIG_DIR}/TorchConfigVersion.cmake LibTorch_VERSION
       REGEX "set\\(PACKAGE_VERSION \"" LIMIT_COUNT 1)
  string(REGEX MATCH "[0-9]+(\\.[0-9]+)+" LibTorch_VERSION "${LibTorch_VERSION}")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch REQUIRED_VARS LibTorch_PREFIX VERSION_VAR LibTorch_VERSION)

if(LibTorch_FOUND)
  set(_libtorch_libraries torch_cpu c10)
  set(LibTorch_WITH_CUDA OFF)
  if(EXISTS ${LibTorch_PREFIX}/lib/libtorch_cuda.so)
    set(LibTorch_WITH_CUDA ON)
    list(PREPEND _libtorch_libraries torch_cuda c10_cuda)
  endif()
  list(TRANSFORM _libtorch_libraries REPLACE ".+" "${LibTorch_PREFIX}/lib/lib\\0.so")

  if(NOT TARGET LibTorch::LibTorch)
    add_library(LibTorch::LibTorch INTERFACE IMPORTED)
    target_include_directories(LibTorch::LibTorch INTERFACE ${LibTorch_PREFIX}/include
                               ${LibTorch_PREFIX}/include/torch/csrc/api/include)
    target_link_libraries(LibTorch::LibTorch INTERFACE ${_libtorch_libraries})
  endif()
endif()
