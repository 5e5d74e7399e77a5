# Finds a CUDA toolkit that can build the back end, or the reason why there is none.
# enable_language(CUDA) would end the configure on a broken toolkit, so nvcc is tried by hand.

# Runs nvcc into `output`. A failure returns from the caller, with `reason` set.
macro(gpt2_try_nvcc problem)
  execute_process(COMMAND "${nvcc}" ${ARGN}
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output TIMEOUT 300)
  if(NOT status EQUAL 0)
    set(cause "result: ${status}")
    if(output MATCHES "(error|fatal)[^\r\n]*" OR output MATCHES "[^\r\n]+")
      set(cause "${CMAKE_MATCH_0}")
    endif()
    set(${reason} "${nvcc} ${problem} (${cause})" PARENT_SCOPE)
    return()
  endif()
endmacro()

# NVIDIA, Debian, conda and pip each lay a toolkit out in their own way, so nvcc is asked where its
# headers and libraries are.
function(gpt2_examine_toolkit nvcc host_compiler reason)
  gpt2_try_nvcc("does not run" --version)
  string(REGEX MATCH "release ([0-9]+\\.[0-9]+)" version "${output}")
  set(version "${CMAKE_MATCH_1}")
  if(NOT version VERSION_GREATER_EQUAL 12)
    set(${reason} "${nvcc} is CUDA ${version}, and C++20 needs CUDA 12 or later" PARENT_SCOPE)
    return()
  endif()

  gpt2_try_nvcc("does not list its cards" --list-gpu-code)
  string(REGEX MATCHALL "[0-9]+" architectures "${output}")

  set(probe "${PROJECT_BINARY_DIR}/CMakeFiles/cuda_probe")
  file(WRITE "${probe}.cu"
    "#include <cublas_v2.h>\n#include <span>\n__global__ void probe(float* x) { *x = 0; }\n")
  set(compile -ccbin "${host_compiler}" -std=c++20 -Wno-deprecated-gpu-targets
    -MD -MF "${probe}.d" -c "${probe}.cu" -o "${probe}.o")
  gpt2_try_nvcc("cannot compile a kernel and cuBLAS's header with ${host_compiler}" ${compile})

  file(READ "${probe}.d" headers)
  foreach(header cuda_runtime_api cublas_v2)
    string(REGEX MATCH "\n[ \t]*([^\n]*)/${header}\\.h" folder "${headers}")
    string(REPLACE "\\ " " " folder "${CMAKE_MATCH_1}")
    get_filename_component(folder "${folder}" ABSOLUTE)
    list(APPEND include_folders "${folder}")
  endforeach()
  list(REMOVE_DUPLICATES include_folders)

  gpt2_try_nvcc("does not show its settings" --dryrun ${compile})
  string(REGEX MATCH "LIBRARIES=[^\n]*" flags "${output}")
  string(REGEX MATCHALL "\"(-L|/LIBPATH:)[^\"]+|-L[^ \"]+" library_folders "${flags}")
  list(TRANSFORM library_folders REPLACE "^\"?(-L|/LIBPATH:)" "")
  # pip's toolkit names lib64 and has lib. No other place is searched: it may hold another version.
  list(GET include_folders 0 folder)
  find_library(gpt2_found_cudart cudart_static
    PATHS ${library_folders} "${folder}/../lib" "${folder}/../lib/${CMAKE_LIBRARY_ARCHITECTURE}"
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
  if(NOT gpt2_found_cudart)
    set(${reason} "the toolkit of ${nvcc} lacks the library cudart_static" PARENT_SCOPE)
    return()
  endif()
  get_filename_component(cudart "${gpt2_found_cudart}" ABSOLUTE)

  file(WRITE "${probe}.cpp"
    "extern \"C\" int cudaGetDeviceCount(int*);\nint main() { return cudaGetDeviceCount(0); }\n")
  try_compile(gpt2_cudart_links "${probe}" "${probe}.cpp"
    LINK_LIBRARIES "${cudart}" ${gpt2_cudart_needs})
  if(NOT gpt2_cudart_links)
    set(${reason} "${CMAKE_CXX_COMPILER} cannot link with ${cudart}" PARENT_SCOPE)
    return()
  endif()

  set(GPT2_CUDA_VERSION "${version}" CACHE INTERNAL "")
  set(GPT2_CUDA_KNOWN_ARCHITECTURES "${architectures}" CACHE INTERNAL "")
  set(GPT2_CUDA_INCLUDE_DIR "${include_folders}" CACHE INTERNAL "")
  set(GPT2_CUDART "${cudart}" CACHE INTERNAL "")
  set(${reason} "" PARENT_SCOPE)
endfunction()

# Sets `reason`, which is empty on success, and then also gpt2_nvcc and gpt2_nvcc_host.
function(gpt2_find_toolkit reason)
  find_program(GPT2_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc
    HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_PATH
    PATHS /usr/local/cuda /opt/cuda
    PATH_SUFFIXES bin
    DOC "The CUDA compiler")
  if(NOT GPT2_NVCC)
    set(${reason} "no CUDA toolkit (nvcc) was found" PARENT_SCOPE)
    return()
  endif()

  # nvcc looks for its toolkit beside the name that it was called by. A link to ccache must stay.
  get_filename_component(nvcc "${GPT2_NVCC}" REALPATH)
  if(NOT nvcc MATCHES "/nvcc[^/]*$")
    set(nvcc "${GPT2_NVCC}")
  endif()
  set(candidates ${CMAKE_CUDA_HOST_COMPILER} $ENV{CUDAHOSTCXX} "${CMAKE_CXX_COMPILER}")
  list(GET candidates 0 host_compiler)

  # Only success is remembered, so that a repaired toolkit is noticed.
  file(TIMESTAMP "${nvcc}" changed UTC)
  set(toolkit "${nvcc} of ${changed} with ${host_compiler}")
  set(problem "")
  if(NOT toolkit STREQUAL GPT2_WORKING_TOOLKIT OR NOT EXISTS "${GPT2_CUDART}")
    gpt2_examine_toolkit("${nvcc}" "${host_compiler}" problem)
  endif()
  if(NOT problem)
    set(GPT2_WORKING_TOOLKIT "${toolkit}" CACHE INTERNAL "")
  endif()
  set(${reason} "${problem}" PARENT_SCOPE)
  set(gpt2_nvcc "${nvcc}" PARENT_SCOPE)
  set(gpt2_nvcc_host "${host_compiler}" PARENT_SCOPE)
endfunction()
