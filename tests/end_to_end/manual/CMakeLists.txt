# Runs every fenced block of the manual; pages.py says how to add one.
if(NOT (RANKMETER_INSTALL AND RANKMETER_PYTHON AND RANKMETER_TORCH))
  return()
endif()

# A page's C++ block is cut out of it, as <page>.inc.
foreach(page README.md docs/guides/gpus.md docs/guides/watching.md docs/reference/cpp.md)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rankmeter_SOURCE_DIR}/${page})
  file(READ ${rankmeter_SOURCE_DIR}/${page} text)
  string(REGEX MATCH "```cpp\n([^`]*)```" matched "${text}")
  cmake_path(GET page STEM name)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "${CMAKE_MATCH_1}" @ONLY)
endforeach()

rankmeter_test_program(manual_snippets SOURCES snippets.cpp
                       LIBRARIES rankmeter_device_memory rankmeter_emulated_mpi)
rankmeter_test_program(manual_libtorch SOURCES libtorch.cpp LIBRARIES rankmeter::torch)
foreach(program manual_snippets manual_libtorch)
  target_include_directories(${program} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

# The last two put torch on the emulator, as in ../torch_cuda.
rankmeter_pytest(manual . TIMEOUT 2400 ENVIRONMENT RANKMETER_SNIPPETS=${CMAKE_CURRENT_BINARY_DIR}
  RANKMETER_EMULATED_PYTHON=$<TARGET_FILE_DIR:rankmeter_python_emulated>/..
  RANKMETER_EMULATOR=$<TARGET_SONAME_FILE:emulated_driver>:$<TARGET_FILE:cuda_emulator>)
