hangar_sources(sources support model read diagnose render)
add_library(hangar_analyzer STATIC ${sources})
target_include_directories(hangar_analyzer PUBLIC .)
target_link_libraries(hangar_analyzer PUBLIC hangar_trace Threads::Threads PRIVATE hangar_zlib)

hangar_sources(sources . commands commands/*)
add_executable(hangar ${sources})
target_link_libraries(hangar PRIVATE hangar_analyzer hangar_abi ${CMAKE_DL_LIBS})
