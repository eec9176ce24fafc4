foreach(name archives dump_spellings limits progress)
  hangar_python_test(${name})
endforeach()
