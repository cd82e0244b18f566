if(NOT RANKMETER_PYTHON)
  return()
endif()

add_dependencies(tests.python rankmeter_python scripted_trainer)
rankmeter_pytest(python.interface test_interface.py)
rankmeter_pytest(python.input input)
rankmeter_pytest(python.presets test_presets.py)
rankmeter_pytest(python.incidents test_incidents.py)
rankmeter_pytest(python.reading reading)
rankmeter_pytest(python.cli cli)
rankmeter_pytest(python.doctor doctor)
rankmeter_pytest(python.torch test_torch.py)
rankmeter_pytest(python.activations watching/activations SLOW)
rankmeter_pytest(python.parameters watching/parameters)
rankmeter_pytest(python.watch_jobs watching/test_jobs.py SLOW)
rankmeter_pytest(python.compiled test_compiled.py SLOW)
rankmeter_pytest(python.statistics test_statistics.py)
rankmeter_pytest(python.statistics_jobs test_statistics_jobs.py SLOW)
rankmeter_pytest(python.wandb test_wandb.py SLOW)
rankmeter_pytest(python.mlflow test_mlflow.py SLOW)
rankmeter_pytest(python.trainer_log frameworks/test_trainer_log.py)
rankmeter_pytest(python.transformers frameworks/transformers_trainer SLOW)
rankmeter_pytest(python.accelerate frameworks/accelerate_glue SLOW)
rankmeter_pytest(python.lightning frameworks/lightning_callback SLOW)
rankmeter_pytest(python.outlets test_outlets.py SLOW)
rankmeter_pytest(python.imaginaire test_imaginaire.py SLOW)
rankmeter_pytest(python.summary_writer summary_writer SLOW)
rankmeter_pytest(python.process test_process.py SLOW)
rankmeter_pytest(python.jobs test_jobs.py SLOW)
rankmeter_pytest(python.example test_example.py SLOW)

# With this build's flags and a folder of the same depth, its compilations come from the cache.
string(JOIN " " same_flags -DRANKMETER_WERROR=${RANKMETER_WERROR}
       -DCMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}
       -DCMAKE_CUDA_COMPILER_LAUNCHER=${CMAKE_CUDA_COMPILER_LAUNCHER}
       "'-DCMAKE_CXX_FLAGS_RELEASE=${CMAKE_CXX_FLAGS_RELEASE}'")
rankmeter_pytest(python.install test_install.py SLOW TIMEOUT 2400 ENVIRONMENT
                 CXX=${CMAKE_CXX_COMPILER} "CMAKE_ARGS=${same_flags}" SKBUILD_BUILD_DIR=build/pip)
