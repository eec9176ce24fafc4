foreach(name archives dump_spellings limits many_disagreements progress)
  hangar_python_test(${name})
endforeach()
