rankmeter_test_program(fault_job SOURCES fault_job.cpp LIBRARIES rankmeter::mpi)
rankmeter_test_program(footprint SOURCES footprint.cpp LIBRARIES rankmeter::mpi)
rankmeter_pytest(faults test_faults.py)
