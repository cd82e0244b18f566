rankmeter_unit_tests(LIBRARIES rankmeter SLOW Scale.*)
