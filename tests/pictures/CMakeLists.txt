foreach(name bad_hosts hostile_text outputs page page_at_scale page_of_every_fault text_report trace)
  hangar_python_test(${name})
endforeach()
