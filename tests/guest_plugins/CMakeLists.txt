# Another's profiler plugin behind Hangar's. One build of the journal for each interface version.
foreach(version RANGE 1 8)
  add_library(journal${version} MODULE journal.c)
  target_link_libraries(journal${version} PRIVATE hangar_abi Threads::Threads)
  target_compile_definitions(journal${version} PRIVATE VERSION=${version} TABLE=ncclProfiler_v${version})
  set_target_properties(journal${version} PROPERTIES OUTPUT_NAME nccl-profiler-journal${version})
endforeach()

add_executable(event_source event_source.c)
target_link_libraries(event_source PRIVATE hangar_abi ${CMAKE_DL_LIBS})

hangar_python_test(guest_events)
hangar_python_test(guest_jobs)
