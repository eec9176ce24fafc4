add_executable(launch_worker launch_worker.c)
target_link_libraries(launch_worker PRIVATE hangar_abi hangar_trace ${CMAKE_DL_LIBS})
