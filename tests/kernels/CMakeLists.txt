find_package(rapidcheck QUIET)
rankmeter_require(rapidcheck_FOUND RapidCheck librapidcheck-dev)

rankmeter_unit_tests(LIBRARIES rankmeter_core hwy::hwy rapidcheck
                     ENVIRONMENT "RC_PARAMS=seed=1 max_success=200")

rankmeter_test_program(print_buckets SOURCES print_buckets.cpp LIBRARIES rankmeter_core hwy::hwy)
rankmeter_pytest(kernels.numpy test_buckets.py)
