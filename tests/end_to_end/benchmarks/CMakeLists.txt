# Every benchmark at a tiny size. Each checks that rankmeter and its peers agree; no time counts.
if(RANKMETER_BENCHMARKS AND RANKMETER_PYTHON)
  rankmeter_test(benchmarks_agree COMMAND ${Python_EXECUTABLE}
                 ${rankmeter_SOURCE_DIR}/benchmarks/main.py --quick
                 --chart ${CMAKE_CURRENT_BINARY_DIR}/chart.png)
endif()
