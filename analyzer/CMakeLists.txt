add_library(hangar_analyzer STATIC
  support/containers.c support/words.c
  model/attempts.c model/evidence.c model/job.c model/lane.c model/numbering.c
  diagnose/absences.c diagnose/activity.c diagnose/causes.c diagnose/components.c
  diagnose/culprits.c diagnose/cycles.c diagnose/departures.c diagnose/describe.c
  diagnose/diagnose.c diagnose/full_meetings.c diagnose/graph.c diagnose/library.c diagnose/links.c
  diagnose/mismatch_findings.c diagnose/mismatches.c diagnose/order.c diagnose/report.c
  diagnose/seats.c diagnose/shift.c diagnose/short_lanes.c diagnose/silent_faults.c
  diagnose/sinks.c diagnose/skew.c diagnose/standings.c diagnose/stragglers.c diagnose/victims.c
  render/json.c render/process.c render/text.c)
target_include_directories(hangar_analyzer PUBLIC .)
target_link_libraries(hangar_analyzer PUBLIC hangar_trace Threads::Threads)
add_subdirectory(read)

add_executable(hangar
  main.c
  commands/analyze.c commands/command.c commands/demo.c commands/demo_job.c commands/dump.c
  commands/node.c commands/run.c commands/show.c commands/supervisor.c)
target_link_libraries(hangar PRIVATE hangar_analyzer hangar_abi ${CMAKE_DL_LIBS})
