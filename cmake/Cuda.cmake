# Builds the CUDA back end where a toolkit can, and says what is being built and why.
option(GPT2_CUDA "Look for a CUDA toolkit" ON)
set(GPT2_CUDA_ARCHITECTURES "" CACHE STRING
  "Cards to compile for, like 75;90; native for this machine's; empty for all")

if(NOT WIN32)
  set(gpt2_cudart_needs ${CMAKE_DL_LIBS} rt pthread)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/CudaToolkit.cmake")

# Sets gpt2_cards to this machine's architectures from sm_60 on, and gpt2_driver to its driver.
function(gpt2_find_cards)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader
    OUTPUT_VARIABLE report ERROR_QUIET TIMEOUT 60)
  string(REGEX MATCHALL "[0-9]+\\.[0-9], [0-9.]+" rows "${report}")
  foreach(row IN LISTS rows)
    string(REGEX MATCH "([0-9]+)\\.([0-9]), (.*)" row "${row}")
    if(CMAKE_MATCH_1 GREATER_EQUAL 6)
      list(APPEND gpt2_cards ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
      set(gpt2_driver ${CMAKE_MATCH_3} PARENT_SCOPE)
    endif()
  endforeach()
  set(gpt2_cards "${gpt2_cards}" PARENT_SCOPE)
endfunction()

# Sets `result` to the newest architecture of the toolkit that each card can run, or else to sm_75.
function(gpt2_native_architectures result)
  set(chosen "")
  foreach(card IN LISTS gpt2_cards)
    set(best "")
    foreach(architecture IN LISTS GPT2_CUDA_KNOWN_ARCHITECTURES)
      if(architecture LESS_EQUAL card)
        set(best ${architecture})
      endif()
    endforeach()
    list(APPEND chosen ${best})
  endforeach()
  # The tests' emulated cards may be older than the real ones.
  if(NOT chosen OR (GPT2_BUILD_TESTS AND NOT GPT2_CUDA_ARCHITECTURES))
    list(APPEND chosen 75)
  endif()
  set(${result} "${chosen}" PARENT_SCOPE)
endfunction()

# ./run asks for a native build by describing the machine in this variable, and configures again
# when that differs from the copy in the cache. Any other configure builds for every card again.
set(GPT2_MACHINE "$ENV{GPT2_MACHINE}" CACHE INTERNAL "")
set(gpt2_architectures ${GPT2_CUDA_ARCHITECTURES})
if(NOT gpt2_architectures AND NOT GPT2_MACHINE STREQUAL "")
  set(gpt2_architectures native)
endif()

if(NOT GPT2_CUDA)
  message(STATUS "libgpt2: building for the CPU: GPT2_CUDA is off")
  return()
endif()
set(gpt2_cards "")
set(gpt2_driver "")
if(gpt2_architectures STREQUAL "native")
  gpt2_find_cards()
  gpt2_find_toolkit("${gpt2_cards}" "${gpt2_driver}")
else()
  gpt2_find_toolkit("${gpt2_architectures}" "")
endif()

if(NOT gpt2_nvcc)
  message(STATUS "libgpt2: building for the CPU: ${gpt2_toolkit_problem}")
elseif(gpt2_cards AND gpt2_toolkit_problem)
  message(STATUS "libgpt2: ${gpt2_toolkit_problem}")
endif()
if(gpt2_cards AND (gpt2_toolkit_problem OR gpt2_driver VERSION_LESS 525))
  gpt2_advise("${gpt2_toolkit_problem}" "${gpt2_driver}")
endif()
if(NOT gpt2_nvcc)
  return()
endif()
set(GPT2_WITH_CUDA ON)

if(gpt2_architectures STREQUAL "native")
  gpt2_native_architectures(gpt2_architectures)
elseif(NOT gpt2_architectures)
  # Code for sm_80 also runs on sm_86 and sm_89, and so on. Any other card compiles the PTX.
  foreach(architecture 60 61 70 75 80 90 100 120)
    if(architecture IN_LIST GPT2_CUDA_KNOWN_ARCHITECTURES)
      list(APPEND gpt2_architectures ${architecture})
    endif()
  endforeach()
endif()
foreach(architecture IN LISTS gpt2_architectures)
  if(NOT architecture IN_LIST GPT2_CUDA_KNOWN_ARCHITECTURES)
    message(FATAL_ERROR "GPT2_CUDA_ARCHITECTURES holds ${architecture}, and "
      "CUDA ${GPT2_CUDA_VERSION} knows only ${GPT2_CUDA_KNOWN_ARCHITECTURES}")
  endif()
endforeach()
list(REMOVE_DUPLICATES gpt2_architectures)
list(SORT gpt2_architectures COMPARE NATURAL)
list(GET gpt2_architectures 0 GPT2_CUDA_OLDEST)
list(JOIN gpt2_architectures ", " gpt2_listed)
message(STATUS
  "libgpt2: building for the CPU and CUDA ${GPT2_CUDA_VERSION} (sm ${gpt2_listed}), with ${gpt2_nvcc}")

add_library(gpt2_cuda_headers INTERFACE IMPORTED)
target_include_directories(gpt2_cuda_headers INTERFACE ${GPT2_CUDA_INCLUDE_DIR})
add_library(gpt2_cudart INTERFACE IMPORTED)
target_link_libraries(gpt2_cudart INTERFACE gpt2_cuda_headers "${GPT2_CUDART}" ${gpt2_cudart_needs})

include("${CMAKE_CURRENT_LIST_DIR}/Cudnn.cmake")

# nvcc and every flag that shapes a kernel, but for the card.
separate_arguments(gpt2_cuda_flags NATIVE_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")
set(gpt2_nvcc_command "${gpt2_nvcc}" ${GPT2_NVCC_FLAGS} -std=c++20 -O3
  -Wno-deprecated-gpu-targets "-I${PROJECT_SOURCE_DIR}" ${gpt2_cuda_flags})
if(GPT2_WERROR)
  set(gpt2_nvcc_strict_flags --Werror=all-warnings -Xptxas=-warn-spills)
endif()

# Compiles .cu files of the current folder into the library.
function(gpt2_add_cuda_kernels)
  # Each architecture comes from its own PTX, so a kernel may branch on __CUDA_ARCH__. A card with
  # no code of its own compiles the oldest PTX, which is embedded.
  list(TRANSFORM gpt2_architectures REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0"
    OUTPUT_VARIABLE flags)
  list(APPEND flags --threads=0
    "-gencode=arch=compute_${GPT2_CUDA_OLDEST},code=compute_${GPT2_CUDA_OLDEST}" ${gpt2_nvcc_strict_flags})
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
