# rankmeter/detail/language.hpp refuses code whose strings or containers differ from the library's.
get_directory_property(inherited_definitions COMPILE_DEFINITIONS)
get_directory_property(inherited_options COMPILE_OPTIONS)
string(TOUPPER "CMAKE_CXX_FLAGS_${CMAKE_BUILD_TYPE}" flags_of_build_type)
set(inherited ${inherited_definitions} ${inherited_options} ${CMAKE_CXX_FLAGS}
              ${${flags_of_build_type}})
set(RANKMETER_ABI_DEFINITIONS "")
if(inherited MATCHES "_GLIBCXX_USE_CXX11_ABI=0|RANKMETER_OLD_STRING_ABI")
  list(APPEND RANKMETER_ABI_DEFINITIONS RANKMETER_OLD_STRING_ABI)
endif()
if(inherited MATCHES "_GLIBCXX_DEBUG")
  list(APPEND RANKMETER_ABI_DEFINITIONS RANKMETER_DEBUG_CONTAINERS)
endif()

# The settings that all of the project's own targets share. Only the first two reach a user's target.
function(rankmeter_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_definitions(${target} PUBLIC ${RANKMETER_ABI_DEFINITIONS})
  target_include_directories(${target} PRIVATE ${rankmeter_SOURCE_DIR} ${rankmeter_SOURCE_DIR}/src
                                               ${rankmeter_SOURCE_DIR}/include)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF)
  set(flags -Wall -Wextra -Wshadow)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 reports these falsely inside std::vector and std::string.
    list(APPEND flags -Wno-free-nonheap-object -Wno-restrict)
  endif()
  if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    list(APPEND flags -Wthread-safety)
  endif()
  if(RANKMETER_WERROR)
    list(APPEND flags -Werror)
  endif()
  if(RANKMETER_SANITIZE)
    list(APPEND flags -fsanitize=${RANKMETER_SANITIZE} -fno-sanitize-recover=all -UNDEBUG)
    target_link_options(${target} PRIVATE -fsanitize=${RANKMETER_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

function(rankmeter_library target)
  add_library(${target} STATIC ${ARGN})
  rankmeter_configure(${target})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${rankmeter_SOURCE_DIR}/include>)
endfunction()

function(rankmeter_executable target)
  add_executable(${target} ${ARGN})
  rankmeter_configure(${target})
endfunction()

# For a target that uses fmt. These headers take half the time of an unoptimised compilation.
function(rankmeter_precompile target)
  if(RANKMETER_PRECOMPILE)
    target_precompile_headers(${target} PRIVATE <algorithm> <chrono> <filesystem> <functional>
                              <future> <map> <memory> <string> <variant> <vector> <fmt/format.h>)
  endif()
endfunction()

# rankmeter_folder(folder [SOURCES file...] [USES folder...] [LIBRARIES library...])
#
# Makes a folder's target, such as rankmeter.window or rankmeter.kernels.cpu, by default from all its
# .cpp files. It may use only folders that were declared before it, so there is no cycle.
# tools/check_layout.py holds its includes to the folders that it uses.
function(rankmeter_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;LIBRARIES")
  rankmeter_folder_target(target ${folder})
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS ${rankmeter_SOURCE_DIR}/${folder}/*.cpp)
  endif()
  add_library(${target} OBJECT ${arg_SOURCES})
  rankmeter_configure(${target})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  if(rankmeter.fmt IN_LIST arg_LIBRARIES)
    rankmeter_precompile(${target})
  endif()
  foreach(used IN LISTS arg_USES)
    rankmeter_folder_target(used_target ${used})
    if(NOT TARGET ${used_target})
      message(FATAL_ERROR "${folder} cannot use ${used}, which does not come before it")
    endif()
    target_link_libraries(${target} PRIVATE ${used_target})
  endforeach()
endfunction()

function(rankmeter_folder_target result folder)
  string(REGEX REPLACE "^src/" "" name ${folder})
  string(REPLACE / . name ${name})
  set(${result} rankmeter.${name} PARENT_SCOPE)
endfunction()

# rankmeter_archive(target FOLDERS name... [LIBRARIES library...]): a library that users link.
function(rankmeter_archive target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LIBRARIES")
  list(TRANSFORM arg_FOLDERS REPLACE ".+" "$<TARGET_OBJECTS:rankmeter.\\0>")
  rankmeter_library(${target} ${arg_FOLDERS})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
endfunction()

# rankmeter_shared(target name FOLDERS name... [LIBRARIES library...]): lib<name>.so. It holds those
# folders and what they need, and exports only the interface.
function(rankmeter_shared target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "FOLDERS;LIBRARIES")
  list(TRANSFORM arg_FOLDERS REPLACE ".+" "$<TARGET_OBJECTS:rankmeter.\\0>")
  add_library(${target} SHARED ${arg_FOLDERS})
  set(exports ${rankmeter_BINARY_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE CXX
                        VERSION ${rankmeter_VERSION} SOVERSION ${rankmeter_VERSION_MAJOR}
                        INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON
                        BUILD_WITH_INSTALL_RPATH ON LINK_DEPENDS ${exports})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${rankmeter_SOURCE_DIR}/include>)
  target_compile_definitions(${target} INTERFACE ${RANKMETER_ABI_DEFINITIONS})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  if(NOT RANKMETER_INSTALL)  # A project that adds us as a subdirectory builds it only if it links it.
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  # Its threads and exit handlers may outlast a dlclose.
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete
                      LINKER:--as-needed)
endfunction()
configure_file(${CMAKE_CURRENT_LIST_DIR}/exports.map.in exports.map @ONLY)
