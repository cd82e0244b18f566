# Installs what a Makefile needs: the files for pkg-config, and a name for the libtorch part.

# nvcc takes neither -pthread nor -Wl, so the flags are those that it shares with the host compilers.
function(rankmeter_install_pkg_config name description)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "REQUIRES;CFLAGS;LIBS")
  foreach(list REQUIRES CFLAGS LIBS)
    list(JOIN arg_${list} " " ${list})
  endforeach()
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
             OUTPUT_VARIABLE includedir)
  configure_file(cmake/rankmeter.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

list(TRANSFORM RANKMETER_ABI_DEFINITIONS PREPEND -D OUTPUT_VARIABLE abi_flags)
rankmeter_install_pkg_config(rankmeter "${PROJECT_DESCRIPTION}"
  CFLAGS [[-I${includedir}]] ${abi_flags}
  LIBS [[-L${libdir}]] -lrankmeter -Xlinker [[-rpath=${libdir}]])
if(RANKMETER_WITH_MPI)
  rankmeter_install_pkg_config(rankmeter_mpi "rankmeter, with ranks from MPI. Add MPI's own flags."
                               REQUIRES rankmeter LIBS [[-L${libdir}]] -lrankmeter_mpi)
endif()

# The libtorch part calls more than librankmeter.so exports. So -lrankmeter_torch finds a linker
# script, which takes all of the static libraries.
if(RANKMETER_TORCH)
  set(archives rankmeter_torch rankmeter rankmeter_cuda rankmeter_sinks rankmeter_core)
  list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE_NAME:\\0>")
  set(others hwy::hwy PNG::PNG)
  if(RANKMETER_WITH_CUDA)
    list(APPEND others CUDA::cudart_static)
  endif()
  list(TRANSFORM others REPLACE ".+" "\"$<TARGET_LINKER_FILE:\\0>\"")
  string(JOIN " " inputs ${archives} ${others} -ldl -lrt -lpthread)
  set(script ${PROJECT_BINARY_DIR}/$<CONFIG>/librankmeter_torch.so)
  file(GENERATE OUTPUT ${script} CONTENT "/* GNU ld script */\nGROUP(${inputs})\n")
  install(FILES ${script} TYPE LIB)
endif()
