# The reference backend: a library with NCCL's API. See docs/reference-backend.md.
add_library(hangar_reference_objects OBJECT
  algorithms/direct.c algorithms/local.c algorithms/operation.c algorithms/program.c
  algorithms/ring.c algorithms/select.c algorithms/tree.c
  api/create.c api/groups.c api/memory.c api/operations.c api/queries.c
  api/reductions.c api/split.c api/teardown.c api/unsupported.c
  core/batch.c core/comm.c core/config.c core/group.c core/job.c
  host/minifloat.c host/move.c host/reduce.c
  profiler/events.c profiler/plugin.c
  proxy/exchange.c proxy/farewell.c proxy/plan.c proxy/proxy.c proxy/transfer.c
  strict/checker.c strict/signature.c strict/tally.c
  support/error.c support/system.c
  transport/frame.c transport/gate.c transport/interface.c transport/link.c transport/mesh.c
  transport/rendezvous.c transport/socket.c transport/wire.c)
target_include_directories(hangar_reference_objects PUBLIC .)
target_link_libraries(hangar_reference_objects PUBLIC hangar_abi Threads::Threads ${CMAKE_DL_LIBS})

add_library(hangar_reference SHARED $<TARGET_OBJECTS:hangar_reference_objects>)
target_link_libraries(hangar_reference PUBLIC hangar_abi PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# nodelete: a rendezvous thread can outlive the caller's dlclose.
target_link_options(hangar_reference PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(hangar_reference PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hangar
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The archive holds one object whose internal names are local, so they cannot clash with a caller's.
add_custom_command(OUTPUT reference.o
  COMMAND ${CMAKE_LINKER} -r -o reference.o $<TARGET_OBJECTS:hangar_reference_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden reference.o
  DEPENDS hangar_reference_objects $<TARGET_OBJECTS:hangar_reference_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(hangar_reference_static STATIC ${CMAKE_CURRENT_BINARY_DIR}/reference.o)
target_link_libraries(hangar_reference_static PUBLIC hangar_abi Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(hangar_reference_static PROPERTIES
  OUTPUT_NAME nccl_static LINKER_LANGUAGE C
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hangar)
