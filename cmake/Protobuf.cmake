# Finds protobuf, for the build and for the installed package.
#
# A machine often has several, and the library, its headers and protoc must be of one version. So
# the library is chosen first, and the rest is taken from its prefix.

# Torch's folder may hold the archives of the old protobuf that is inside torch.
function(_rankmeter_is_not_torchs accepted library)
  cmake_path(REPLACE_FILENAME library libc10.so OUTPUT_VARIABLE torch)
  if(library MATCHES "\\.a$" AND EXISTS "${torch}")
    set(${accepted} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Defines protobuf::libprotobuf-lite and protobuf::protoc, if it finds a library of that name. The
# other arguments are folders to try before the system's.
function(rankmeter_find_protobuf name)
  if(TARGET protobuf::libprotobuf-lite)
    return()
  endif()
  list(PREPEND CMAKE_PREFIX_PATH ${Protobuf_ROOT} $ENV{Protobuf_ROOT})
  find_library(_rankmeter_protobuf ${name} HINTS ${ARGN} VALIDATOR _rankmeter_is_not_torchs NO_CACHE)
  if(_rankmeter_protobuf)
    cmake_path(GET _rankmeter_protobuf PARENT_PATH folder)
    file(REAL_PATH "${folder}" folder)
    string(REGEX REPLACE "/lib(64)?(/[^/]+-linux-[^/]+)?$" "" prefix "${folder}")
    list(PREPEND CMAKE_PREFIX_PATH "${prefix}")
  endif()
  # Only protobuf's own package links abseil, which it needs since 22. Older ones often have none.
  find_package(Protobuf CONFIG QUIET PATHS "${folder}/cmake/protobuf" NO_DEFAULT_PATH)
  if(_rankmeter_protobuf AND NOT Protobuf_FOUND)
    find_package(Protobuf MODULE QUIET)
  endif()
endfunction()
