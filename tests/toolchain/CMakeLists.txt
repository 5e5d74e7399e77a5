find_package(Python3 3.10 COMPONENTS Interpreter)
if(Python3_FOUND AND UNIX AND NOT CMAKE_CROSSCOMPILING)
  function(gpt2_add_script_test name script)
    add_test(NAME "${name}"
      COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${script}" --verbose)
    set_tests_properties("${name}"
      PROPERTIES ENVIRONMENT "GPT2_CMAKE=${CMAKE_COMMAND};CXX=${CMAKE_CXX_COMPILER}")
  endfunction()
  gpt2_add_script_test("the build takes a toolkit that serves the card, or says how to get one"
    test_toolkits.py)
endif()

if(NOT GPT2_WITH_CUDA)
  return()
endif()

# For ./run toolkits, whose builds have GPT2_WERROR.
add_custom_target(spills
  COMMAND "${CMAKE_COMMAND}" "-DNVCC=${gpt2_nvcc_command};${gpt2_nvcc_strict_flags}"
          "-DCARDS=${gpt2_architectures}" -P "${CMAKE_CURRENT_SOURCE_DIR}/spills.cmake"
  VERBATIM)
add_dependencies(spills gpt2_cuda_kernels)

if(NOT GPT2_WITH_CUDNN OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_test(NAME "cuDNN: all" COMMAND "${CMAKE_COMMAND}" -E echo
    "SKIPPED: cuDNN's tests need Linux and a build with cuDNN")
  set_tests_properties("cuDNN: all" PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
  return()
endif()

add_library(gpt2_loading_driver SHARED loading_driver.cpp)
gpt2_test_options(gpt2_loading_driver)
set_target_properties(gpt2_loading_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/driver")

add_executable(plan_cudnn plan_cudnn.cpp)
gpt2_test_options(plan_cudnn)
target_link_libraries(plan_cudnn PRIVATE gpt2::gpt2 nlohmann_json::nlohmann_json spdlog::spdlog)
add_dependencies(plan_cudnn gpt2_loading_driver)

# `expected` must match all that is printed, so whatever cuDNN prints fails the test.
function(gpt2_add_cudnn_test name expected)
  add_test(NAME "cuDNN: ${name}" COMMAND plan_cudnn ${ARGN})
  set_tests_properties("cuDNN: ${name}" PROPERTIES PASS_REGULAR_EXPRESSION "^${expected}\n$"
    ENVIRONMENT_MODIFICATION
      "LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/driver")
endfunction()

set(line "[^\n]*")
set(advice "\n  leave cuDNN off${line}")
foreach(card 80 90)
  gpt2_add_cudnn_test("a kernel for GPT-2's paged cache is compiled for sm_${card}"
    "a kernel fits the workspace" plan ${card} 64)
endforeach()
gpt2_add_cudnn_test("its own refusal comes back in two lines"
  "device: cuDNN ${line} failed on the card while checking${line}SM80${line}${advice}" plan 75 64)
gpt2_add_cudnn_test("a card before sm_80 is refused"
  "device: ${line}needs sm_80 or later, and the card is sm_75${advice}" make 75 64)
foreach(size 12 264)
  gpt2_add_cudnn_test("a head size of ${size} is refused"
    "device: ${line}multiple of 8 up to 256, and this model's is ${size}${advice}" make 90 ${size})
endforeach()
gpt2_add_cudnn_test("a driver that cannot start it gives an error"
  "device: cuDNN ${line} failed on the card while starting: CUDNN_STATUS_${line}${advice}"
  make 90 64)
