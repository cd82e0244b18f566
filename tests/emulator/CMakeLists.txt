find_package(CUDAToolkit QUIET)
rankmeter_require(CUDAToolkit_FOUND "CUDA's headers for its tests" cuda-toolkit-13-0)
find_path(RANKMETER_NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
rankmeter_require(RANKMETER_NCCL_INCLUDE "NCCL's header for its tests" libnccl-dev)
find_package(Boost CONFIG QUIET COMPONENTS context)
rankmeter_require(Boost_FOUND Boost.Context libboost-context-dev)

# A shared library, so that torch and rankmeter can use one copy of it.
add_library(cuda_emulator SHARED api.cpp board.cpp devices.cpp driver.cpp events.cpp graphs.cpp
            grid.cpp launch.cpp memory.cpp memory_calls.cpp nccl/calls.cpp nccl/collectives.cpp
            pools.cpp python_controls.cpp streams.cpp versioned_calls.cpp work.cpp)
rankmeter_configure(cuda_emulator)
target_include_directories(cuda_emulator PUBLIC ${rankmeter_SOURCE_DIR} ${rankmeter_SOURCE_DIR}/tests)
target_include_directories(cuda_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                                                       ${RANKMETER_NCCL_INCLUDE})
target_link_libraries(cuda_emulator PRIVATE Boost::context Threads::Threads ${CMAKE_DL_LIBS})
# Every access of a kernel comes here, and reads thread-local variables.
target_compile_options(cuda_emulator PRIVATE -ftls-model=initial-exec -fno-semantic-interposition)
# Inlining keeps the sanitizers out of the library code that the scheduler uses.
set_source_files_properties(grid.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
if(RANKMETER_SANITIZE MATCHES address)
  target_compile_definitions(cuda_emulator PRIVATE RANKMETER_EMULATOR_ASAN)
elseif(RANKMETER_SANITIZE MATCHES thread)
  target_compile_definitions(cuda_emulator PUBLIC RANKMETER_EMULATOR_TSAN)
endif()

# That, and the parts that must be in the same file as the code that is emulated.
rankmeter_library(rankmeter_emulator loader.cpp)
target_link_libraries(rankmeter_emulator PUBLIC cuda_emulator ${CMAKE_DL_LIBS})
target_link_options(rankmeter_emulator INTERFACE LINKER:--wrap=dlopen
                    LINKER:--undefined=__wrap_dlopen)
if(NOT RANKMETER_SANITIZE)
  target_sources(rankmeter_emulator PRIVATE access_checks.cpp)
endif()

add_subdirectory(self)
