# What the releases promised. Nothing under cpp-*/ or stored/ changes once it is committed.
rankmeter_test_program(release_1_0_test SOURCES cpp-1.0/calls.cpp cpp-1.0/types_test.cpp
                       LIBRARIES rankmeter::mpi rankmeter::rankmeter GTest::gtest_main)
rankmeter_test(compatibility.cpp COMMAND release_1_0_test)
rankmeter_test_program(release_1_1_test SOURCES cpp-1.1/calls.cpp cpp-1.1/types_test.cpp
                       LIBRARIES rankmeter::rankmeter GTest::gtest_main)
rankmeter_test(compatibility.cpp_1_1 COMMAND release_1_1_test)
if(RANKMETER_TORCH)
  rankmeter_test_program(release_1_0_torch_test SOURCES cpp-1.0/torch_test.cpp
                         LIBRARIES rankmeter::torch GTest::gtest_main)
  rankmeter_test(compatibility.libtorch COMMAND release_1_0_torch_test)
  rankmeter_test_program(release_1_1_torch_test SOURCES cpp-1.1/torch_test.cpp
                         LIBRARIES rankmeter::torch GTest::gtest_main)
  rankmeter_test(compatibility.libtorch_1_1 COMMAND release_1_1_torch_test)
endif()

rankmeter_pytest(compatibility.launch test_launch.py)
if(RANKMETER_PYTHON)
  rankmeter_pytest(compatibility.pickles test_pickles.py)
  rankmeter_pytest(compatibility.stored_run test_stored_run.py)
  if(RANKMETER_TORCH AND RANKMETER_EXAMPLES)
    rankmeter_pytest(compatibility.interface test_interface.py)
  endif()
endif()
