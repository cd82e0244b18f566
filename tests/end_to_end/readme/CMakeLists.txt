# The README's C++ example is cut out of it, and run on the emulator.
set(readme ${rankmeter_SOURCE_DIR}/README.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${readme})
file(READ ${readme} text)
string(REGEX MATCH "```cpp\n([^`]*)```" matched "${text}")
file(CONFIGURE OUTPUT readme_example.inc CONTENT "${CMAKE_MATCH_1}" @ONLY)

rankmeter_test_program(readme_example SOURCES example.cpp LIBRARIES rankmeter_device_memory rankmeter_emulated_mpi)
target_include_directories(readme_example PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
rankmeter_pytest(readme test_readme.py)
