rankmeter_unit_tests(LIBRARIES rankmeter)

rankmeter_test_program(preset_trainer SOURCES trainer.cpp LIBRARIES rankmeter::mpi)
rankmeter_pytest(presets.ranks test_ranks.py ENVIRONMENT RANKMETER_MPIEXEC=${MPIEXEC_EXECUTABLE})
