add_library(hangar_inspect STATIC
  inspect.c callsite.c
  activity.c progress.c
  frameworks.c python_objects.c python_runtime.c python_stacks.c
  capture.c dwarf.c eh_frame.c frame.c native_stacks.c sampler.c unwind.c x86_code.c
  demangle.c modules.c symbols.c
  json_build.c peek.c system.c text.c)
target_include_directories(hangar_inspect PUBLIC .)
target_link_libraries(hangar_inspect PUBLIC hangar_json PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
