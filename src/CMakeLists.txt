# The folders, in the order in which a value moves through them. Each may include only those that it
# USES, and the public headers. docs/contributing/architecture.md says what each is for.
set(common rankmeter.fmt Threads::Threads)

add_library(rankmeter.kernels.common INTERFACE)  # kernels/common is all headers.
rankmeter_folder(kernels/cpu   USES kernels/common LIBRARIES hwy::hwy)
rankmeter_folder(src/base      LIBRARIES ${common} ${CMAKE_DL_LIBS})
rankmeter_folder(src/meters    USES src/base kernels/common kernels/cpu LIBRARIES ${common})
rankmeter_folder(src/model     USES src/base src/meters LIBRARIES ${common})
file(GLOB comm_sources CONFIGURE_DEPENDS comm/*.cpp)
rankmeter_folder(src/comm      USES src/base kernels/common src/meters
                               SOURCES ${comm_sources} LIBRARIES ${common})
rankmeter_folder(src/outages   USES src/base src/meters src/comm LIBRARIES ${common})
rankmeter_folder(src/window    USES src/base kernels/common kernels/cpu src/meters src/model
                                    src/comm src/outages
                               LIBRARIES ${common})
rankmeter_folder(src/incidents USES src/base kernels/common src/meters src/model src/comm
                                    src/outages src/window
                               LIBRARIES ${common})
rankmeter_folder(src/progress  USES src/base src/meters LIBRARIES ${common})
rankmeter_folder(src/delivery  USES src/base kernels/cpu src/meters src/window src/incidents
                               LIBRARIES ${common})
rankmeter_folder(src/sinks     USES src/base src/meters src/model src/delivery
                               LIBRARIES rankmeter.spdlog rankmeter.protobuf PNG::PNG)
rankmeter_folder(src/presets   USES src/base src/meters src/model src/window src/progress src/sinks
                               LIBRARIES ${common})
rankmeter_folder(src/summaries USES src/base kernels/common kernels/cpu src/meters src/comm
                                    src/delivery src/sinks
                               LIBRARIES ${common})
if(RANKMETER_WITH_CUDA)
  set(cuda_sources ${RANKMETER_CUDA_HOST_SOURCES})
  set(cuda_libraries CUDA::cudart_static ${CMAKE_DL_LIBS})
  set(cuda_kernels kernels.cuda)
  rankmeter_folder(kernels/cuda USES kernels/common src/meters SOURCES ${RANKMETER_CUDA_KERNELS})
  rankmeter_configure_cuda(rankmeter.kernels.cuda)
else()
  set(cuda_sources cuda/absent.cpp)
  add_library(rankmeter.kernels.cuda INTERFACE)
endif()
rankmeter_folder(src/cuda      USES src/base kernels/common kernels/cpu kernels/cuda src/meters
                                    src/comm src/window
                               SOURCES ${cuda_sources} LIBRARIES ${common} ${cuda_libraries})
rankmeter_folder(src/runtime   USES src/base src/meters src/model src/comm src/outages src/window
                                    src/incidents src/progress src/delivery src/sinks src/presets
                                    src/cuda
                               LIBRARIES ${common})
rankmeter_folder(src/c         USES src/base LIBRARIES ${common})

# A trainer's shared library must not export our spdlog.
set_target_properties(rankmeter.sinks rankmeter.presets PROPERTIES CXX_VISIBILITY_PRESET hidden
                                                                   VISIBILITY_INLINES_HIDDEN ON)

# The libraries that are installed. The static ones are those of release 1.0.
rankmeter_archive(rankmeter_core LIBRARIES Threads::Threads hwy::hwy ${CMAKE_DL_LIBS}
                  FOLDERS kernels.cpu base meters model comm outages window incidents progress
                          delivery)
rankmeter_archive(rankmeter_sinks FOLDERS sinks presets summaries LIBRARIES rankmeter_core PNG::PNG)
rankmeter_archive(rankmeter_cuda FOLDERS cuda ${cuda_kernels}
                  LIBRARIES rankmeter_core ${cuda_libraries})
rankmeter_archive(rankmeter FOLDERS runtime c
                  LIBRARIES rankmeter_cuda rankmeter_sinks rankmeter_core)
add_library(rankmeter::rankmeter ALIAS rankmeter)
rankmeter_shared(rankmeter_shared rankmeter FOLDERS runtime c LIBRARIES rankmeter)
add_library(rankmeter::shared ALIAS rankmeter_shared)

# Only Python reads runs, so a trainer in C++ needs no simdjson. Its symbols stay private too.
if(RANKMETER_PYTHON OR RANKMETER_TESTS)
  find_package(simdjson QUIET)
  rankmeter_require(simdjson_FOUND simdjson libsimdjson-dev)
  rankmeter_folder(src/reading USES src/base LIBRARIES ${common} simdjson::simdjson)
  set_target_properties(rankmeter.reading PROPERTIES CXX_VISIBILITY_PRESET hidden
                                                     VISIBILITY_INLINES_HIDDEN ON)
  rankmeter_archive(rankmeter_reading FOLDERS reading)
  target_link_libraries(rankmeter_reading PUBLIC rankmeter_core simdjson::simdjson)
endif()

if(RANKMETER_WITH_MPI)
  rankmeter_folder(src/comm/mpi USES src/comm src/c LIBRARIES MPI::MPI_CXX)
  rankmeter_archive(rankmeter_mpi FOLDERS comm.mpi)
  target_link_libraries(rankmeter_mpi PUBLIC rankmeter MPI::MPI_CXX)
  add_library(rankmeter::mpi ALIAS rankmeter_mpi)
  rankmeter_shared(rankmeter_shared_mpi rankmeter_mpi FOLDERS comm.mpi LIBRARIES MPI::MPI_CXX)
  target_link_libraries(rankmeter_shared_mpi PUBLIC rankmeter_shared)
  add_library(rankmeter::shared_mpi ALIAS rankmeter_shared_mpi)
endif()

if(RANKMETER_TORCH)
  include(${rankmeter_SOURCE_DIR}/cmake/Torch.cmake)
  # Torch ships fmt and protobuf headers of its own. They reach no other folder, and these two
  # include neither.
  rankmeter_folder(src/comm/c10d USES src/comm LIBRARIES LibTorch::LibTorch)
  rankmeter_folder(src/torch USES src/base src/model LIBRARIES LibTorch::LibTorch)
  if(LibTorch_WITH_CUDA)
    target_compile_definitions(rankmeter.torch PRIVATE USE_CUDA)
  endif()
  rankmeter_archive(rankmeter_torch FOLDERS comm.c10d torch)
  target_link_libraries(rankmeter_torch PUBLIC rankmeter LibTorch::LibTorch)
  add_library(rankmeter::torch ALIAS rankmeter_torch)
endif()
