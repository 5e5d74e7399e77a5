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
  set(${reason} "${GPT2_NVCC} works, but this version has no CUDA kernels" PARENT_SCOPE)
endfunction()

gpt2_why_cpu(gpt2_cpu_reason)
message(STATUS "libgpt2: building for the CPU: ${gpt2_cpu_reason}")
