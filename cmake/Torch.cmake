# Finds libtorch for rankmeter::torch.
list(APPEND CMAKE_MODULE_PATH ${rankmeter_SOURCE_DIR}/cmake)
find_package(LibTorch 2.9 GLOBAL)
if(NOT LibTorch_FOUND)
  message(FATAL_ERROR "rankmeter::torch needs libtorch 2.9 or later. Run `pip install torch`, or "
                      "set LibTorch_ROOT to the folder that holds its include and lib.")
endif()
