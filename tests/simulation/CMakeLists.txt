add_library(hangar_simulator STATIC
  diagnosis.c endings.c engine.c events.c job.c meetings.c proxy.c recorder.c stacks.c)
target_link_libraries(hangar_simulator PUBLIC hangar_analyzer)

hangar_c_test(random_jobs
  SOURCES test_random_jobs.c faults.c oracle.c programs.c scenario.c waits.c
  LIBRARIES hangar_simulator hangar_analyzer)
hangar_c_test(reported_disagreements
  SOURCES test_reported_disagreements.c script.c
  LIBRARIES hangar_simulator hangar_analyzer)
hangar_c_test(reported_stalls
  SOURCES test_reported_stalls.c script.c
  LIBRARIES hangar_simulator hangar_analyzer)
