# Makes the installed extension independent of the toolchain that Use.cmake chose.

# Debian keeps a part of Python's headers where only its own compilers look.
target_compile_options(nanobind-static PUBLIC -idirafter/usr/include)

install(CODE "execute_process(COMMAND [[${Python_EXECUTABLE}]] [[${CMAKE_CURRENT_LIST_DIR}/carry.py]]
                \"\${CMAKE_INSTALL_PREFIX}/rankmeter/$<TARGET_FILE_NAME:rankmeter_python>\"
                [[${RANKMETER_TOOLCHAIN}/lib]] COMMAND_ERROR_IS_FATAL ANY)"
        COMPONENT python)
# tools/build-wheel.sh gathers these for the wheels that are handed on.
install(FILES ${RANKMETER_TOOLCHAIN}/THIRD_PARTY_NOTICES.txt OPTIONAL
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
