rankmeter_unit_tests(LIBRARIES rankmeter_sinks rankmeter_core rankmeter.fmt)

rankmeter_test_program(scripted_trainer SOURCES scripted_trainer.cpp LIBRARIES rankmeter)
rankmeter_test_program(killed_trainer SOURCES killed_trainer.cpp LIBRARIES rankmeter)
rankmeter_test_program(troubled_run SOURCES troubled_run.cpp LIBRARIES rankmeter)

rankmeter_pytest(sinks.contents test_contents.py)
rankmeter_pytest(sinks.incidents test_incidents.py)
rankmeter_pytest(sinks.faults test_faults.py SLOW)
if(RANKMETER_PYTHON)
  rankmeter_pytest(sinks.sharing test_sharing.py SLOW)
  rankmeter_pytest(sinks.kills test_kills.py SLOW)
  rankmeter_pytest(sinks.unread_console test_unread_console.py SLOW)
endif()
