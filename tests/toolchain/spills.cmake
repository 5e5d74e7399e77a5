# Fails if `ptxas -v` says that a kernel keeps registers in memory.
# Takes NVCC, a command; CARDS, like 61;75; and SOURCES.
cmake_minimum_required(VERSION 3.22)
list(TRANSFORM CARDS REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0" OUTPUT_VARIABLE codes)

# Adds to `compiled` and `spills` an entry for each kernel on each card.
function(examine source)
  execute_process(COMMAND ${NVCC} ${codes} -Xptxas=-v ${ARGN} -fatbin "${source}" -o spills.bin
    RESULT_VARIABLE status OUTPUT_VARIABLE report ERROR_VARIABLE report)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${report}")
  endif()
  string(REGEX MATCHALL "Compiling entry function [^\n]*|[0-9]+ bytes spill stores" lines "${report}")
  if(NOT lines MATCHES "Compiling.*spill stores")
    message(FATAL_ERROR "ptxas gave no figures for ${source}:\n${report}")
  endif()
  foreach(line IN LISTS lines)
    if(line MATCHES "^Compiling entry function (.*)")
      set(kernel "${CMAKE_MATCH_1}")
      list(APPEND compiled "${kernel}")
    elseif(NOT line MATCHES "^0 ")
      list(APPEND spills "${line} in ${kernel}")
    endif()
  endforeach()
  set(compiled "${compiled}" PARENT_SCOPE)
  set(spills "${spills}" PARENT_SCOPE)
endfunction()

file(WRITE crowded.cu [[
__global__ void crowded(volatile float* x) {
  float held[64];
  for (int i = 0; i < 64; ++i) held[i] = x[i];
  for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
}
]])
examine(crowded.cu -maxrregcount=32)
if(NOT spills)
  message(FATAL_ERROR "the check missed a kernel that holds 64 values in 32 registers")
endif()

set(compiled "")
set(spills "")
foreach(source IN LISTS SOURCES)
  examine("${source}")
endforeach()
if(spills)
  list(JOIN spills "\n  " spills)
  message(FATAL_ERROR "kernels spill:\n  ${spills}")
endif()
list(REMOVE_DUPLICATES compiled)
list(LENGTH compiled count)
list(LENGTH CARDS cards)
math(EXPR count "${count} / ${cards}")
list(JOIN CARDS ", " listed)
message(STATUS "libgpt2: none of ${count} kernels spills on sm ${listed}")
