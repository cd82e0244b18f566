# How tests reach CTest. Each has the name of its folder, RANKMETER_PART, as a label, and the target
# tests.<part> builds what that folder's tests need. Those labelled `sanitize` also run under ASan,
# UBSan and TSan. Those labelled `slow` are left out of `tests/run.sh --folder`.

# Lets Open MPI run as root, with more ranks than cores, and over shared memory and loopback only.
# From version 5 on, its launcher reads the PRTE ones.
set(RANKMETER_TEST_ENVIRONMENT
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
    OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe PRTE_MCA_hwloc_default_binding_policy=none
    OMPI_MCA_smsc=^cma
    OMPI_MCA_oob_tcp_if_include=lo GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
    RES_OPTIONS=attempts:0  # torch asks a name server about every connection, even on loopback.
    WANDB_MODE=offline WANDB_ERROR_REPORTING=false MLFLOW_DISABLE_TELEMETRY=true HF_HUB_OFFLINE=1
    TSAN_OPTIONS=ignore_noninstrumented_modules=1:halt_on_error=1:die_after_fork=0
    UBSAN_OPTIONS=print_stacktrace=1
    RANKMETER_BIN=${CMAKE_BINARY_DIR}/bin PYTHONPATH=${CMAKE_BINARY_DIR}/python
    RANKMETER_BUILD=${CMAKE_BINARY_DIR})

# Builds what the tests labelled `sanitize` need.
add_custom_target(sanitized_tests)

# rankmeter_test_program(target SOURCES ... LIBRARIES ... [SANITIZE]): a program in bin/.
function(rankmeter_test_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg SANITIZE "" "SOURCES;LIBRARIES")
  rankmeter_executable(${target} ${arg_SOURCES})
  target_include_directories(${target} PRIVATE ${rankmeter_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  # Optimising test bodies doubles the build's time and shows nothing.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
  add_dependencies(tests.${RANKMETER_PART} ${target})
  if(arg_SANITIZE)
    add_dependencies(sanitized_tests ${target})
  endif()
endfunction()

# A library that test programs share, compiled once.
function(rankmeter_test_library target)
  add_library(${target} OBJECT ${ARGN})
  rankmeter_configure(${target})
  target_include_directories(${target} PRIVATE ${rankmeter_SOURCE_DIR}/tests)
  target_compile_options(${target} PRIVATE -O0)
endfunction()

# rankmeter_test(name COMMAND ... [RANKS n] [TIMEOUT seconds] [ENVIRONMENT ...] [SANITIZE] [SLOW])
function(rankmeter_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SANITIZE;SLOW" "RANKS;TIMEOUT" "COMMAND;ENVIRONMENT")
  set(environment ${RANKMETER_TEST_ENVIRONMENT} ${arg_ENVIRONMENT})
  if(arg_RANKS)
    list(PREPEND arg_COMMAND ${MPIEXEC_EXECUTABLE} -n ${arg_RANKS})
    list(APPEND environment ASAN_OPTIONS=detect_leaks=0)  # Open MPI leaks.
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 900)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${arg_TIMEOUT} ENVIRONMENT "${environment}")
  set(labels ${RANKMETER_PART})
  if(arg_SANITIZE)
    list(APPEND labels sanitize)
  endif()
  if(arg_SLOW)
    list(APPEND labels slow)
  endif()
  set_tests_properties(${name} PROPERTIES LABELS "${labels}")
endfunction()

# rankmeter_unit_tests([LIBRARIES ...] [ENVIRONMENT ...] [SLOW filter]): all *_test.cpp of this
# folder, as one program that also runs under the sanitizers. The slow tests run apart, without them.
function(rankmeter_unit_tests)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "SLOW" "LIBRARIES;ENVIRONMENT")
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  set(program ${RANKMETER_PART}_tests)
  rankmeter_test_program(${program} SANITIZE SOURCES ${sources}
                         LIBRARIES ${arg_LIBRARIES} GTest::gmock_main)
  rankmeter_test(${RANKMETER_PART} SANITIZE COMMAND ${program} --gtest_filter=-${arg_SLOW}
                 ENVIRONMENT ${arg_ENVIRONMENT})
  if(arg_SLOW)
    rankmeter_test(${RANKMETER_PART}.slow SLOW COMMAND ${program} --gtest_filter=${arg_SLOW})
  endif()
endfunction()

# rankmeter_pytest(name file [rankmeter_test's options]). It finds programs in $RANKMETER_BIN.
function(rankmeter_pytest name file)
  rankmeter_test(${name} ${ARGN} COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider
                 --basetemp ${CMAKE_CURRENT_BINARY_DIR}/${name}.tmp
                 ${CMAKE_CURRENT_SOURCE_DIR}/${file})
endfunction()
