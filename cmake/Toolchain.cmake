if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE HANGAR_VERSION="${PROJECT_VERSION}")
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wvla;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
  # Names are cut to their fixed-size fields on purpose.
  "$<$<COMPILE_LANG_AND_ID:C,GNU>:-Wno-format-truncation>"
  # Keeps the builder's paths out of the binaries.
  "$<$<COMPILE_LANGUAGE:C,CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>")
if(HANGAR_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Werror>")
endif()

if(HANGAR_SANITIZE)
  string(REPLACE "," ";" sanitizers "${HANGAR_SANITIZE}")
  foreach(sanitizer IN LISTS sanitizers)
    if(NOT sanitizer MATCHES "^(address|undefined|thread)$")
      message(FATAL_ERROR "HANGAR_SANITIZE takes address, undefined and thread, not '${sanitizer}'.")
    endif()
    string(TOUPPER ${sanitizer} sanitizer)
    add_compile_definitions(HANGAR_SANITIZE_${sanitizer})
  endforeach()
  add_compile_definitions(HANGAR_SANITIZE="${HANGAR_SANITIZE}")
  add_compile_options(-fsanitize=${HANGAR_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HANGAR_SANITIZE})
endif()

# Sets `variable` to the C files in the given folders.
function(hangar_sources variable)
  list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
  list(TRANSFORM patterns REPLACE "^\\./" "")
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${files} PARENT_SCOPE)
endfunction()
