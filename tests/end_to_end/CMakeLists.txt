# Unoptimised, so that look-alike functions keep their own call sites and frames.
add_library(script_objects OBJECT programs/script.c programs/script_host.c programs/script_nccl.c)
target_include_directories(script_objects PRIVATE ${PROJECT_SOURCE_DIR}/interposer/include)
target_compile_options(script_objects PRIVATE -O0 -U_FORTIFY_SOURCE)
target_link_libraries(script_objects PUBLIC hangar_abi Threads::Threads ${CMAKE_DL_LIBS})

add_executable(scripted_rank)
target_link_libraries(scripted_rank PRIVATE script_objects hangar_reference)
add_executable(scripted_rank_static)
target_link_libraries(scripted_rank_static PRIVATE script_objects hangar_reference_static)

add_executable(describe_formats programs/describe_formats.c)
target_link_libraries(describe_formats PRIVATE hangar_analyzer)

add_executable(plugin_driver programs/plugin_driver.c)
target_link_libraries(plugin_driver PRIVATE hangar_abi ${CMAKE_DL_LIBS})

add_library(next_getuid MODULE programs/next_getuid.c)
target_link_libraries(next_getuid PRIVATE ${CMAKE_DL_LIBS})

foreach(name callers commands departures examples harmless layouts mismatches nvidia_caller plugin
        records schemas stalls triggers)
  hangar_python_test(${name})
endforeach()
