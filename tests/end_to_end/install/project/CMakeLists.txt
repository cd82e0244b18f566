# A user's project. test_install.py copies it out of the checkout.
cmake_minimum_required(VERSION 3.25)
project(job LANGUAGES CXX)

if(EXISTS ${PROJECT_SOURCE_DIR}/rankmeter)
  add_subdirectory(rankmeter)
else()
  find_package(rankmeter 1.0 REQUIRED COMPONENTS ${PARTS})
endif()

foreach(part IN LISTS PARTS)
  add_executable(job_${part} job.cpp)
  target_compile_definitions(job_${part} PRIVATE JOB_WITH_${part})
  target_link_libraries(job_${part} PRIVATE rankmeter::${part})
endforeach()
