# Builds the CUDA back end where a toolkit can, and says what is being built and why.
option(GPT2_CUDA "Look for a CUDA toolkit" ON)
set(GPT2_CUDA_ARCHITECTURES "" CACHE STRING "Cards to compile for, like 75;90; empty for all")

if(NOT WIN32)
  set(gpt2_cudart_needs ${CMAKE_DL_LIBS} rt pthread)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/CudaToolkit.cmake")
set(gpt2_cpu_reason "GPT2_CUDA is off")
if(GPT2_CUDA)
  gpt2_find_toolkit(gpt2_cpu_reason)
endif()
if(gpt2_cpu_reason)
  message(STATUS "libgpt2: building for the CPU: ${gpt2_cpu_reason}")
  return()
endif()
set(GPT2_WITH_CUDA ON)

set(gpt2_architectures ${GPT2_CUDA_ARCHITECTURES})
foreach(architecture ${gpt2_architectures})
  if(NOT architecture IN_LIST GPT2_CUDA_KNOWN_ARCHITECTURES)
    message(FATAL_ERROR "GPT2_CUDA_ARCHITECTURES holds ${architecture}, and "
      "CUDA ${GPT2_CUDA_VERSION} knows only ${GPT2_CUDA_KNOWN_ARCHITECTURES}")
  endif()
endforeach()
if(NOT gpt2_architectures)
  # Code for sm_80 also runs on sm_86 and sm_89, and so on. Any other card compiles the PTX.
  foreach(architecture 60 61 70 75 80 90 100 120)
    if(architecture IN_LIST GPT2_CUDA_KNOWN_ARCHITECTURES)
      list(APPEND gpt2_architectures ${architecture})
    endif()
  endforeach()
endif()
list(SORT gpt2_architectures COMPARE NATURAL)
list(GET gpt2_architectures 0 GPT2_CUDA_OLDEST)
list(JOIN gpt2_architectures ", " gpt2_cards)
message(STATUS
  "libgpt2: building for the CPU and CUDA ${GPT2_CUDA_VERSION} (sm ${gpt2_cards}), with ${gpt2_nvcc}")

add_library(gpt2_cuda_headers INTERFACE IMPORTED)
target_include_directories(gpt2_cuda_headers INTERFACE ${GPT2_CUDA_INCLUDE_DIR})
add_library(gpt2_cudart INTERFACE IMPORTED)
target_link_libraries(gpt2_cudart INTERFACE gpt2_cuda_headers "${GPT2_CUDART}" ${gpt2_cudart_needs})

include("${CMAKE_CURRENT_LIST_DIR}/Cudnn.cmake")

# nvcc and every flag that shapes a kernel, but for the card. Every card's code is made from the
# oldest one's PTX, which saves a third of the time; so a kernel cannot branch on __CUDA_ARCH__.
separate_arguments(gpt2_cuda_flags NATIVE_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")
set(gpt2_nvcc_command "${gpt2_nvcc}" -ccbin "${gpt2_nvcc_host}" -std=c++20 -O3
  -arch=compute_${GPT2_CUDA_OLDEST} -Wno-deprecated-gpu-targets "-I${PROJECT_SOURCE_DIR}"
  ${gpt2_cuda_flags})

# Compiles .cu files of the current folder into the library.
function(gpt2_add_cuda_kernels)
  list(TRANSFORM gpt2_architectures PREPEND sm_ OUTPUT_VARIABLE codes)
  list(JOIN codes "," codes)
  set(flags --threads=0 "-code=compute_${GPT2_CUDA_OLDEST},${codes}")
  if(GPT2_WERROR)
    list(APPEND flags --Werror=all-warnings -Xptxas=-warn-spills)
  endif()
  if(MSVC)
    # All objects of a program must name the same C runtime.
    set(runtime "$<GENEX_EVAL:$<TARGET_PROPERTY:gpt2,MSVC_RUNTIME_LIBRARY>>")
    set(static "$<IN_LIST:${runtime},MultiThreaded$<SEMICOLON>MultiThreadedDebug>")
    set(debug "$<IN_LIST:${runtime},MultiThreadedDebug$<SEMICOLON>MultiThreadedDebugDLL>")
    set(debug "$<IF:$<BOOL:${runtime}>,${debug},$<CONFIG:Debug>>")
    list(APPEND flags "-Xcompiler=/EHsc,/utf-8,/M$<IF:${static},T,D>$<${debug}:d>")
  else()
    list(APPEND flags "-Xcompiler=-fPIC,-fvisibility=default")
  endif()

  set(launcher ${CMAKE_CUDA_COMPILER_LAUNCHER})
  if(NOT launcher AND CMAKE_CXX_COMPILER_LAUNCHER MATCHES "ccache")
    set(launcher ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()
  get_property(many_configurations GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(many_configurations)
    set(suffix ".$<CONFIG>")
  endif()

  foreach(source ${ARGN})
    get_filename_component(name "${source}" NAME)
    set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}${suffix}${CMAKE_CXX_OUTPUT_EXTENSION}")
    add_custom_command(OUTPUT "${object}" DEPENDS "${source}" DEPFILE "${object}.d"
      COMMAND ${launcher} ${gpt2_nvcc_command} ${flags}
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
