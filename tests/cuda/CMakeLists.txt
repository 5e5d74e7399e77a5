# The tests in this folder run on the emulator, and its CMakeLists.txt lists them.
add_subdirectory(stand_ins)

get_target_property(library_type gpt2 TYPE)
if(GPT2_WITH_CUDA AND library_type STREQUAL "STATIC_LIBRARY")
  # For `./run gpu-check`.
  add_executable(gpu_bench EXCLUDE_FROM_ALL gpu_bench.cpp)
  gpt2_test_options(gpu_bench)
  target_link_libraries(gpu_bench PRIVATE
    gpt2::gpt2 gpt2_cuda_headers nlohmann_json::nlohmann_json spdlog::spdlog)

  # The [device] tests build much sooner without all the others.
  add_executable(device_tests EXCLUDE_FROM_ALL)
  target_link_libraries(device_tests PRIVATE gpt2_device_tests)
  if(COMMAND gpt2_add_emulated_program)
    gpt2_add_emulated_program(gpu_bench EXCLUDE_FROM_ALL)
    gpt2_add_emulated_program(device_tests EXCLUDE_FROM_ALL)
  endif()
endif()
