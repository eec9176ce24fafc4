find_package(Threads REQUIRED)

# Static archives come first: the preloaded library must not bring a second json-c or zstd into a
# job, and cluster nodes often have neither.
function(hangar_find_library target header library package)
  find_path(${target}_INCLUDE ${header})
  find_library(${target}_LIBRARY NAMES lib${library}.a ${library})
  if(NOT ${target}_INCLUDE OR NOT ${target}_LIBRARY)
    message(FATAL_ERROR "${library} was not found. Install ${package}, or run `make deps`.")
  endif()
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE})
  target_link_libraries(${target} INTERFACE ${${target}_LIBRARY})
endfunction()

hangar_find_library(hangar_json json-c/json.h json-c libjson-c-dev)
hangar_find_library(hangar_zstd zstd.h zstd libzstd-dev)
# For the command only: the archive that distributions ship cannot go into a shared library.
hangar_find_library(hangar_zlib zlib.h z zlib1g-dev)

# Optional. With them, the tests check our declarations against NVIDIA's.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  find_path(HANGAR_NCCL_INCLUDE nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(HANGAR_NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
