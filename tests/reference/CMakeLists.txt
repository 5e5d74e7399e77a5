# It shares no code with the library, and cannot see the library's headers.
add_library(gpt2_reference STATIC model_files.cpp operations.cpp reference.cpp)
gpt2_compile_options(gpt2_reference)
target_compile_options(gpt2_reference PRIVATE ${gpt2_quick_to_compile})
target_include_directories(gpt2_reference PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(gpt2_reference PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)

target_sources(gpt2_tests PRIVATE fidelity_test.cpp reference_test.cpp)
