# A libcuda.so.1 that runs the reference backend's kernels on CPU threads. Put tests/lib/emulated_gpu
# on LD_LIBRARY_PATH. It checks the logic, and says nothing of a real GPU's memory model or speed.
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  return()
endif()
enable_language(CXX)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(emulated_gpu SHARED ${sources} ${PROJECT_SOURCE_DIR}/kernels/host/minifloat.c)
target_include_directories(emulated_gpu PRIVATE ${PROJECT_SOURCE_DIR}/kernels)
target_link_libraries(emulated_gpu PRIVATE hangar_abi Threads::Threads m)
target_compile_options(emulated_gpu PRIVATE -ffp-contract=off -fno-strict-aliasing)
set_target_properties(emulated_gpu PROPERTIES
  CXX_STANDARD 17 CXX_VISIBILITY_PRESET hidden OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/emulated_gpu)
add_custom_command(TARGET emulated_gpu POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 $<TARGET_FILE_DIR:emulated_gpu>/libnvidia-ml.so.1)
