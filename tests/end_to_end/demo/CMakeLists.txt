if(NOT RANKMETER_EXAMPLES)
  return()
endif()

rankmeter_pytest(demo test_demo.py)

if(RANKMETER_WITH_CUDA)
  rankmeter_test_program(demo_emulated SOURCES ${rankmeter_SOURCE_DIR}/examples/demo/stage.cpp
                         LIBRARIES demo_trainer rankmeter_emulated_mpi)
  target_compile_definitions(demo_emulated PRIVATE DEMO_WITH_CUDA)
  rankmeter_pytest(demo_emulated test_emulated.py)
endif()
