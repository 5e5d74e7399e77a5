# Finds out whether a CUDA toolkit can compile here, and says what is being built and why.
# enable_language(CUDA) would end the configure on a broken toolkit, so nvcc is tried by hand.
option(GPT2_CUDA "Look for a CUDA toolkit" ON)

function(gpt2_why_cpu reason)
  if(NOT GPT2_CUDA)
    set(${reason} "GPT2_CUDA is off" PARENT_SCOPE)
    return()
  endif()

  find_program(GPT2_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc
    HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_PATH
    PATHS /usr/local/cuda /opt/cuda
    PATH_SUFFIXES bin
    DOC "The CUDA compiler")
  if(NOT GPT2_NVCC)
    set(${reason} "no CUDA toolkit (nvcc) was found" PARENT_SCOPE)
    return()
  endif()

  # Only success is remembered, so that a repaired toolkit is noticed.
  if(NOT GPT2_WORKING_NVCC STREQUAL GPT2_NVCC)
    set(probe "${PROJECT_BINARY_DIR}/CMakeFiles/cuda_probe")
    file(WRITE "${probe}.cu" "__global__ void probe(float* x) { x[threadIdx.x] = 0; }\n")
    execute_process(
      COMMAND "${GPT2_NVCC}" -ccbin "${CMAKE_CXX_COMPILER}" -std=c++20 -ptx "${probe}.cu"
              -o "${probe}.ptx"
      RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output TIMEOUT 60)
    if(NOT status EQUAL 0)
      set(cause "result: ${status}")
      if(output MATCHES "(error|fatal)[^\n]*" OR output MATCHES "[^\n]+")
        set(cause "${CMAKE_MATCH_0}")
      endif()
      set(${reason} "${GPT2_NVCC} cannot compile with ${CMAKE_CXX_COMPILER} (${cause})" PARENT_SCOPE)
      return()
    endif()
    set(GPT2_WORKING_NVCC "${GPT2_NVCC}" CACHE INTERNAL "")
  endif()
  set(${reason} "" PARENT_SCOPE)
endfunction()

gpt2_why_cpu(gpt2_cpu_reason)
if(gpt2_cpu_reason)
  message(STATUS "libgpt2: building for the CPU: ${gpt2_cpu_reason}")
  return()
endif()

set(GPT2_WITH_CUDA ON)
get_filename_component(gpt2_toolkit "${GPT2_NVCC}/../.." ABSOLUTE)
find_path(GPT2_CUDA_INCLUDE_DIR cuda_runtime_api.h HINTS "${gpt2_toolkit}/include")
find_library(GPT2_CUDART cudart_static HINTS "${gpt2_toolkit}/lib64" "${gpt2_toolkit}/lib")
set(GPT2_CUDA_ARCHITECTURES 75 80 90 100 120 CACHE STRING "Cards to compile for, oldest first")
list(GET GPT2_CUDA_ARCHITECTURES 0 GPT2_CUDA_OLDEST)

add_library(gpt2_cuda_headers INTERFACE IMPORTED)
target_include_directories(gpt2_cuda_headers INTERFACE "${GPT2_CUDA_INCLUDE_DIR}")
add_library(gpt2_cudart INTERFACE IMPORTED)
target_link_libraries(gpt2_cudart INTERFACE gpt2_cuda_headers "${GPT2_CUDART}" ${CMAKE_DL_LIBS} rt)

# Compiles .cu files of the current folder into the library.
function(gpt2_add_cuda_kernels)
  set(codes "-gencode=arch=compute_${GPT2_CUDA_OLDEST},code=compute_${GPT2_CUDA_OLDEST}")
  foreach(architecture ${GPT2_CUDA_ARCHITECTURES})
    list(APPEND codes "-gencode=arch=compute_${architecture},code=sm_${architecture}")
  endforeach()
  foreach(source ${ARGN})
    get_filename_component(name "${source}" NAME)
    set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}${CMAKE_CXX_OUTPUT_EXTENSION}")
    add_custom_command(OUTPUT "${object}" DEPENDS "${source}" DEPFILE "${object}.d"
      COMMAND ${CMAKE_CUDA_COMPILER_LAUNCHER} "${GPT2_NVCC}" -ccbin "${CMAKE_CXX_COMPILER}"
              -std=c++20 -O3 ${codes} -Xcompiler=-fPIC "-I${PROJECT_SOURCE_DIR}"
              -MD -MF "${object}.d" -c "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${object}"
      COMMENT "Building CUDA object ${name}" VERBATIM)
    list(APPEND objects "${object}")
  endforeach()
  add_custom_target(gpt2_cuda_kernels DEPENDS ${objects})
  add_dependencies(gpt2 gpt2_cuda_kernels)
  target_sources(gpt2 PRIVATE ${objects})
  set_source_files_properties(${objects} TARGET_DIRECTORY gpt2 PROPERTIES GENERATED ON)
  set_property(GLOBAL PROPERTY GPT2_CUDA_SOURCES ${ARGN})
endfunction()
message(STATUS "libgpt2: building for the CPU and CUDA, with ${GPT2_NVCC}")
