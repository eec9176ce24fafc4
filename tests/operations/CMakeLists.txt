foreach(name conventions status)
  hangar_python_test(${name})
endforeach()
