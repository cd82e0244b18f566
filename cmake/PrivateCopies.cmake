# fmt, spdlog and protobuf. Most trainers have versions of their own, and two versions that share
# their symbols crash. So only the headers are taken, and compiled into namespaces that are ours.
# No package file is loaded, since it would define the trainer's targets, or choose its versions.
# The tests link rankmeter beside spdlog 1.14, fmt 11 and protobuf 25.

set(RANKMETER_COPIES ${CMAKE_BINARY_DIR}/rankmeter_copies)
file(MAKE_DIRECTORY ${RANKMETER_COPIES})

# Links the folder that holds `header` into RANKMETER_COPIES, where its neighbours cannot hide other
# libraries' headers. It looks in <package>_ROOT, then in the other arguments, then as CMake does.
function(rankmeter_find_headers package header)
  set(found RANKMETER_${package}_INCLUDE)
  set(named ${${package}_ROOT} $ENV{${package}_ROOT})
  find_path(${found} ${header} PATHS ${named} ${ARGN} PATH_SUFFIXES include NO_DEFAULT_PATH)
  find_path(${found} ${header})
  mark_as_advanced(${found})
  if(${found})
    string(REGEX REPLACE "/.*" "" folder ${header})
    file(CREATE_LINK ${${found}}/${folder} ${RANKMETER_COPIES}/${folder} SYMBOLIC)
  endif()
endfunction()

rankmeter_find_headers(spdlog spdlog/logger.h)
rankmeter_require(RANKMETER_spdlog_INCLUDE spdlog libspdlog-dev)
# A spdlog compiles only with a fmt of about its own age, as the one beside it is.
rankmeter_find_headers(fmt fmt/format-inl.h ${RANKMETER_spdlog_INCLUDE})
rankmeter_require(RANKMETER_fmt_INCLUDE fmt libfmt-dev)
rankmeter_find_headers(Protobuf google/protobuf/io/coded_stream.h ${RANKMETER_spdlog_INCLUDE})
rankmeter_require(RANKMETER_Protobuf_INCLUDE protobuf libprotobuf-dev)
rankmeter_find_headers(absl absl/base/config.h ${RANKMETER_Protobuf_INCLUDE})  # From protobuf 22 on.

# src/base/fmt_library.cpp holds the rest of it.
add_library(rankmeter.fmt INTERFACE)
target_include_directories(rankmeter.fmt SYSTEM INTERFACE ${RANKMETER_COPIES})
target_compile_definitions(rankmeter.fmt INTERFACE
                           "FMT_BEGIN_NAMESPACE=namespace fmt { inline namespace rankmeter_copy {"
                           "FMT_END_NAMESPACE=} }")

add_library(rankmeter.spdlog INTERFACE)
target_link_libraries(rankmeter.spdlog INTERFACE rankmeter.fmt)
target_compile_definitions(rankmeter.spdlog INTERFACE spdlog=rankmeter_spdlog SPDLOG_FMT_EXTERNAL)
# A project that adds us as a subdirectory may have defined these for its own copy.
target_compile_options(rankmeter.spdlog INTERFACE -USPDLOG_COMPILED_LIB -USPDLOG_USE_STD_FORMAT)

add_library(rankmeter.protobuf INTERFACE)
target_include_directories(rankmeter.protobuf SYSTEM INTERFACE ${RANKMETER_COPIES})
target_compile_definitions(rankmeter.protobuf INTERFACE google=rankmeter_google)
