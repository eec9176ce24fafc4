add_library(hangar_inspect STATIC
  activity.c callsite.c demangle.c frameworks.c inspect.c json_build.c modules.c peek.c progress.c
  python_objects.c python_runtime.c python_stacks.c symbols.c system.c text.c)
target_include_directories(hangar_inspect PUBLIC .)
target_link_libraries(hangar_inspect PUBLIC hangar_json PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
