# Installs the libraries, the headers, and a package that can be moved with its prefix.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rankmeter)

# A component has an export of its own, so that only its users need what it depends on.
function(rankmeter_install_component component)
  foreach(target IN LISTS ARGN)
    string(REGEX REPLACE "^rankmeter_" "" name ${target})
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  endforeach()
  install(TARGETS ${ARGN} EXPORT ${component}-targets
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${component}-targets NAMESPACE rankmeter:: DESTINATION ${package_dir})
endfunction()

rankmeter_install_component(rankmeter rankmeter rankmeter_core rankmeter_sinks rankmeter_cuda)
if(RANKMETER_WITH_MPI)
  rankmeter_install_component(mpi rankmeter_mpi)
  rankmeter_install_component(shared rankmeter_shared rankmeter_shared_mpi)
else()
  rankmeter_install_component(shared rankmeter_shared)
endif()
if(RANKMETER_TORCH)
  rankmeter_install_component(torch rankmeter_torch)
  install(FILES cmake/FindLibTorch.cmake DESTINATION ${package_dir})
  get_directory_property(LibTorch_VERSION DIRECTORY src DEFINITION LibTorch_VERSION)
  get_directory_property(LibTorch_PREFIX DIRECTORY src DEFINITION LibTorch_PREFIX)
endif()
install(DIRECTORY include/rankmeter TYPE INCLUDE)
include(cmake/PkgConfig.cmake)

configure_file(cmake/rankmeter-config.cmake.in rankmeter-config.cmake @ONLY)
write_basic_package_version_file(rankmeter-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/rankmeter-config.cmake
              ${PROJECT_BINARY_DIR}/rankmeter-config-version.cmake DESTINATION ${package_dir})
