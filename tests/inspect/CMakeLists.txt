# Stands in for the recorder inside the interpreters under test.
add_library(inspect_probe MODULE probe.c)
target_link_libraries(inspect_probe PRIVATE hangar_inspect Threads::Threads)

# The first and the last are builds that must be refused.
foreach(version 3.9 3.10 3.11 3.12 3.13 3.14 3.14t)
  hangar_register_test(inspect_python${version} ${CMAKE_COMMAND} -E env PYTHON_UNDER_TEST=${version}
    ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/support/run_tests.py
    ${CMAKE_CURRENT_SOURCE_DIR}/test_inspect_python.py)
endforeach()
