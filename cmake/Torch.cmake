# Finds libtorch for rankmeter::torch.
list(APPEND CMAKE_MODULE_PATH ${rankmeter_SOURCE_DIR}/cmake)
find_package(LibTorch 2.9 GLOBAL)
if(NOT LibTorch_FOUND)
  message(FATAL_ERROR "rankmeter::torch needs libtorch 2.9 or later. Run `pip install torch`, or "
                      "set LibTorch_ROOT to the folder that holds its include and lib.")
endif()

# conda's libtorch loads a shared protobuf of its own, and two versions that share their symbols
# abort the process as it starts. There a program gets a private, static copy of ours. A shared
# library cannot, since the archive is not position-independent.
function(rankmeter_keep_protobuf_private target)
  if(EXISTS ${LibTorch_PREFIX}/lib/libprotobuf.so)
    string(REGEX REPLACE "\\.so.*$" ".a" archive ${RANKMETER_PROTOBUF_LIBRARY})
    if(EXISTS ${archive} AND NOT archive MATCHES "^${LibTorch_PREFIX}/lib/[^/]*$")
      set(private_copy --whole-archive ${archive} --no-whole-archive
                       --exclude-libs=libprotobuf-lite.a --as-needed)
      list(JOIN private_copy " " private_copy)
      target_link_options(${target} INTERFACE
                          "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:SHELL:${private_copy}>")
    endif()
  endif()
endfunction()
