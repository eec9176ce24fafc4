add_executable(generate_job generate_job.c mesh.c process.c stacks.c)
target_link_libraries(generate_job PRIVATE hangar_analyzer)
add_executable(resource_use resource_use.c)
hangar_python_test(large_jobs)
