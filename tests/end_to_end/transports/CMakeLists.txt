# Finding the ranks, the mailbox and the restart. The C++ store's tests are in tests/torch.
rankmeter_test_program(transport_tests SANITIZE SOURCES mpi_test.cpp
                       LIBRARIES rankmeter_mpi_main rankmeter_host_memory rankmeter::mpi)
# With ten ranks the tree has two levels.
rankmeter_test(transports.mpi COMMAND $<TARGET_FILE:transport_tests> RANKS 10 SANITIZE)

if(RANKMETER_PYTHON)
  add_dependencies(tests.transports rankmeter_python)
  rankmeter_pytest(transports.python test_links.py SLOW)
  rankmeter_pytest(transports.meeting test_meeting.py)
  rankmeter_pytest(transports.launchers test_launchers.py)
endif()
