add_library(gpu_team STATIC team.c)
target_include_directories(gpu_team PUBLIC .)
target_link_libraries(gpu_team PUBLIC hangar_reference Threads::Threads ${CMAKE_DL_LIBS})
# A RUNPATH, unlike an RPATH, yields to LD_LIBRARY_PATH.
target_link_options(gpu_team PUBLIC LINKER:--enable-new-dtags)

add_executable(gpu_job gpu_job.c faults.c ordering.c results.c ../reference/oracle.c
               ../reference/trial.c)
target_include_directories(gpu_job PRIVATE ../reference)
target_link_libraries(gpu_job PRIVATE gpu_team m)

foreach(suite Results Routes Ordering Faults Recorded)
  hangar_register_test(emulated_kernels_${suite} ${Python3_EXECUTABLE}
    ${PROJECT_SOURCE_DIR}/tests/support/run_tests.py ${CMAKE_CURRENT_SOURCE_DIR}/test_emulated.py ${suite})
endforeach()
