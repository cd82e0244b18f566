# The native halves of the benchmarks. benchmarks/run.sh builds and runs them.
rankmeter_require(RANKMETER_WITH_MPI MPI libopenmpi-dev)
find_package(nlohmann_json QUIET)
rankmeter_require(nlohmann_json_FOUND nlohmann/json nlohmann-json3-dev)

find_package(Protobuf CONFIG QUIET)  # From version 22 on, only its own file knows what it links.
if(NOT Protobuf_FOUND)
  find_package(Protobuf QUIET)
endif()
if(TARGET protobuf::protoc)
  set(protoc_FOUND ON)
endif()
rankmeter_require(protoc_FOUND protoc protobuf-compiler)

# The peer of the part `scalars` writes its events with protobuf's generated classes.
set(proto ${CMAKE_CURRENT_SOURCE_DIR}/native/event.proto)
add_custom_command(OUTPUT event.pb.cc event.pb.h DEPENDS ${proto}
                   COMMAND protobuf::protoc --cpp_out=. -I ${CMAKE_CURRENT_SOURCE_DIR}/native ${proto})
add_library(bench_events STATIC event.pb.cc)
target_compile_features(bench_events PRIVATE cxx_std_20)
target_include_directories(bench_events SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(bench_events PUBLIC protobuf::libprotobuf)

rankmeter_executable(bench_runtime native/runtime.cpp native/whole_runs.cpp)
target_link_libraries(bench_runtime PRIVATE rankmeter::mpi nlohmann_json::nlohmann_json bench_events)

# Python loads this, so that it can take turns with torch in one process.
add_library(bench_probes MODULE native/read_memory.cpp)
rankmeter_configure(bench_probes)
target_link_libraries(bench_probes PRIVATE hwy::hwy)
target_link_options(bench_probes PRIVATE LINKER:--exclude-libs,ALL)

set_target_properties(bench_runtime bench_probes PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

if(RANKMETER_WITH_CUDA AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/gpu/CMakeLists.txt)
  add_subdirectory(gpu)
endif()
