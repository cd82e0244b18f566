# What holds wherever values live and whatever carries them. These objects are linked here with
# host memory and with an emulated device's, and in tests/gpu with a real one's.
rankmeter_test_library(rankmeter_contract_tests meters_test.cpp statistics_test.cpp
                       watch_test.cpp)
target_link_libraries(rankmeter_contract_tests PUBLIC GTest::gtest MPI::MPI_CXX)

# The job whose files test_readback.py reads. It has a `main` of its own.
rankmeter_test_library(rankmeter_readback_job readback_job.cpp)
target_link_libraries(rankmeter_readback_job PUBLIC MPI::MPI_CXX)

rankmeter_test_program(contract_tests SANITIZE
  LIBRARIES rankmeter_contract_tests rankmeter_mpi_main rankmeter_model rankmeter_host_memory
            rankmeter::mpi)
rankmeter_test(contract.host COMMAND $<TARGET_FILE:contract_tests> RANKS 4 SANITIZE)

rankmeter_test_program(readback_job
  LIBRARIES rankmeter_readback_job rankmeter_host_memory rankmeter::mpi)
rankmeter_pytest(readback.host test_readback.py ENVIRONMENT RANKMETER_TEST_JOB=readback_job)

rankmeter_test_program(contract_tests_emulated
  LIBRARIES rankmeter_contract_tests rankmeter_mpi_main rankmeter_model rankmeter_device_memory
            rankmeter_emulated_mpi)
foreach(transport nccl host)
  rankmeter_test(contract.cuda.${transport} COMMAND $<TARGET_FILE:contract_tests_emulated> RANKS 4
                 ENVIRONMENT RANKMETER_TEST_TRANSPORT=${transport})
endforeach()

rankmeter_test_program(readback_job_emulated
  LIBRARIES rankmeter_readback_job rankmeter_device_memory rankmeter_emulated_mpi)
rankmeter_pytest(readback.cuda test_readback.py
                 ENVIRONMENT RANKMETER_TEST_JOB=readback_job_emulated RANKMETER_TEST_TRANSPORT=nccl)
