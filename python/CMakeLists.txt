find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "rankmeter needs Python 3.10 or later, with its headers. On Debian: apt install "
                      "python3-dev\nWithout root, use a Python from conda-forge, or make a wheel "
                      "for yours with tools/build-wheel.sh in a checkout.")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "rankmeter needs nanobind: ${Python_EXECUTABLE} -m pip install nanobind")
endif()

# The bindings are compiled once, so that the tests can link them to the CUDA emulator too.
nanobind_build_library(nanobind-static AS_SYSINCLUDE)
file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS src/*.cpp)
add_library(rankmeter_bindings OBJECT ${binding_sources})
rankmeter_configure(rankmeter_bindings)
set_target_properties(rankmeter_bindings PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(rankmeter_bindings PRIVATE NB_DOMAIN=rankmeter)
# GCC reports this falsely where nanobind converts a std::optional.
target_compile_options(rankmeter_bindings PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
set_source_files_properties(src/module.cpp PROPERTIES COMPILE_DEFINITIONS
                            RANKMETER_VERSION="${PROJECT_VERSION}")
target_link_libraries(rankmeter_bindings PUBLIC nanobind-static
                      PRIVATE rankmeter_reading rankmeter.fmt ${CMAKE_DL_LIBS})
# For src/daemon_threads.cpp.
target_link_options(rankmeter_bindings INTERFACE LINKER:--wrap=__gxx_personality_v0)
set(RANKMETER_EXTENSION_SUFFIX ${NB_SUFFIX} CACHE INTERNAL "")

# Makes `folder`/rankmeter an importable package, whose extension holds the library `runtime`.
function(rankmeter_python_package target runtime folder)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE rankmeter_bindings ${runtime})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME _core
                        SUFFIX ${RANKMETER_EXTENSION_SUFFIX}
                        LIBRARY_OUTPUT_DIRECTORY ${folder}/rankmeter)

  file(MAKE_DIRECTORY ${folder}/rankmeter)
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${here}/rankmeter ${here}/rankmeter/*)
  list(REMOVE_ITEM entries __pycache__)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${here}/rankmeter/${entry} ${folder}/rankmeter/${entry} SYMBOLIC)
  endforeach()
endfunction()

rankmeter_python_package(rankmeter_python rankmeter ${CMAKE_CURRENT_BINARY_DIR})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(rankmeter_python PRIVATE LINKER:--version-script=${exports})
set_target_properties(rankmeter_python PROPERTIES LINK_DEPENDS ${exports})
if(SKBUILD)
  install(TARGETS rankmeter_python LIBRARY DESTINATION rankmeter COMPONENT python)
endif()
if(RANKMETER_TOOLCHAIN)
  include(toolchain/Install.cmake)
endif()
