add_library(hangar_inspect STATIC
  inspect.c callsite.c
  activity.c progress.c
  frameworks.c python_objects.c python_runtime.c python_stacks.c
  capture.c dwarf.c eh_frame.c frame.c native_stacks.c sampler.c unwind.c x86_code.c
  demangle.c modules.c symbols.c
  json_build.c kernel.c peek.c utf8.c)
target_include_directories(hangar_inspect PUBLIC .)
target_link_libraries(hangar_inspect PUBLIC hangar_trace PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
