target_sources(hangar_analyzer PRIVATE
  input.c readers.c hangar_dump.c
  datum.c loose_json.c pickle.c
  foreign.c merge.c sequences.c
  flight_dump.c flight_entries.c flight_groups.c flight_ranks.c flight_runs.c memberships.c
  ras.c ras_json.c ras_text.c
  comm_dump.c proxy_log.c sightings.c
  ../render/proxytrace.c)
target_link_libraries(hangar_analyzer PRIVATE hangar_zlib)
