# Machine code for step_kernel.ptx, for each generation of GPU that ptxas knows. Left to the driver,
# compiling it would cost every job time, 21 MiB, and a file in its home folder.
find_program(HANGAR_PTXAS ptxas HINTS ${CUDAToolkit_BIN_DIR}
             DOC "CUDA's assembler, which makes replays cheaper to follow; OFF for none")
set(source ${CMAKE_CURRENT_SOURCE_DIR}/step_kernel.ptx)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})

set(rows "")
set(built "")
foreach(architecture 70 75 80 90 100 110 120)
  if(NOT HANGAR_PTXAS)
    break()
  endif()
  set(image ${CMAKE_CURRENT_BINARY_DIR}/step_kernel_${architecture}.cubin)
  execute_process(COMMAND ${HANGAR_PTXAS} -arch=sm_${architecture} -o ${image} ${source}
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(NOT failed)
    file(READ ${image} digits HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
    string(APPEND rows "IMAGE(${architecture}, ${bytes})\n")
    list(APPEND built sm_${architecture})
  endif()
endforeach()
file(CONFIGURE OUTPUT step_kernel_images.inc CONTENT "${rows}")
target_include_directories(hangar_preload PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

if(built)
  list(JOIN built " " built)
  message(STATUS "CUDA graph replays are followed by a kernel on ${built}")
else()
  message(STATUS "No working ptxas: CUDA graph replays are followed by slower stream writes")
endif()
