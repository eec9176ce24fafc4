add_library(hangar_trace STATIC
  dump.c dump_file.c fields.c identity.c layouts.c record.c record_proxy.c ring.c ring_folder.c salvage.c
  settings.c signature.c snapshot.c snapshot_ring.c system.c text.c vocabulary.c)
target_include_directories(hangar_trace PUBLIC .)
target_link_libraries(hangar_trace PUBLIC hangar_json hangar_zstd Threads::Threads)
