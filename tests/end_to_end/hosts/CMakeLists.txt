if(NOT RANKMETER_PYTHON OR NOT RANKMETER_TORCH)
  return()
endif()

add_dependencies(tests.hosts rankmeter_python torch_test)
rankmeter_pytest(hosts.start test_start.py SLOW)
rankmeter_pytest(hosts.trouble test_trouble.py SLOW)
