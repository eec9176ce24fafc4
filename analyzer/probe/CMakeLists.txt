add_library(hangar_probe MODULE probe.c)
target_link_libraries(hangar_probe PRIVATE hangar_abi ${CMAKE_DL_LIBS})
set_target_properties(hangar_probe PROPERTIES PREFIX "" OUTPUT_NAME probe
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hangar)
add_dependencies(hangar hangar_probe)
