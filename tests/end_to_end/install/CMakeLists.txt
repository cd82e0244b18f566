if(RANKMETER_INSTALL AND RANKMETER_TORCH)
  rankmeter_pytest(install test_install.py TIMEOUT 2400)
  # Its compilations come from the cache, and it has the longest to go if they do not.
  set_tests_properties(install PROPERTIES COST 100)

  # Never built here: it gives clang-tidy the flags for the project's source.
  add_library(install_job OBJECT EXCLUDE_FROM_ALL project/job.cpp)
  target_link_libraries(install_job PRIVATE rankmeter::mpi)
endif()
