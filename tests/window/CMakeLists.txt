rankmeter_unit_tests(LIBRARIES rankmeter_model rankmeter_host_memory rankmeter SLOW Scale.*)
