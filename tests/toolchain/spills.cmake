# Our kernels have just been built with flags that make a spill an error. This checks that those flags
# do refuse a kernel that spills, on each card. Takes NVCC, a command, and CARDS, like 61;75.
cmake_minimum_required(VERSION 3.22)

file(WRITE crowded.cu [[
__global__ void crowded(volatile float* x) {
  float held[64];
  for (int i = 0; i < 64; ++i) held[i] = x[i];
  for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
}
]])
foreach(card IN LISTS CARDS)
  execute_process(COMMAND ${NVCC} -arch=sm_${card} -maxrregcount=32 -cubin crowded.cu
    RESULT_VARIABLE status OUTPUT_VARIABLE report ERROR_VARIABLE report)
  if(status EQUAL 0 OR NOT report MATCHES "bytes spill stores")
    message(FATAL_ERROR "on sm_${card}, a kernel that holds 64 values in 32 registers was not "
      "refused for spilling:\n${report}")
  endif()
endforeach()
list(JOIN CARDS ", " listed)
message(STATUS "libgpt2: no kernel spills on sm ${listed}")
