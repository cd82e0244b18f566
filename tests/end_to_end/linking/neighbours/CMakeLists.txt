# A trainer with its own spdlog, fmt and protobuf. It is built as each mix of
#   spdlog or spdlog_header_only,  rankmeter (static) or shared,  program or library.
cmake_minimum_required(VERSION 3.25)
project(neighbours LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(spdlog 1.14 REQUIRED)
find_package(fmt 11 REQUIRED)
find_package(Protobuf 4.25 CONFIG REQUIRED)
find_package(rankmeter 1.0 REQUIRED)

foreach(spdlog spdlog spdlog_header_only)
  add_library(with_${spdlog} OBJECT trainer.cpp)
  target_link_libraries(with_${spdlog} PUBLIC spdlog::${spdlog} fmt::fmt protobuf::libprotobuf)
  target_include_directories(with_${spdlog} PRIVATE
                             $<TARGET_PROPERTY:rankmeter::rankmeter,INTERFACE_INCLUDE_DIRECTORIES>)
  foreach(ours rankmeter shared)
    set(mix ${spdlog}.${ours})
    add_executable(${mix}.program main.cpp)
    target_link_libraries(${mix}.program PRIVATE with_${spdlog} rankmeter::${ours})
    add_library(${mix} SHARED)
    target_link_libraries(${mix} PRIVATE with_${spdlog} rankmeter::${ours})
    add_executable(${mix}.library main.cpp)
    target_link_libraries(${mix}.library PRIVATE ${mix})
  endforeach()
endforeach()
