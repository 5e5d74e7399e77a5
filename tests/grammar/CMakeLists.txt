target_sources(gpt2_tests PRIVATE grammar_test.cpp refusals_test.cpp walk.cpp)
target_link_libraries(gpt2_tests PRIVATE gpt2::grammar)

# For validate.py, which `./run grammars` runs.
add_executable(walk_grammars walk_grammars.cpp walk.cpp)
gpt2_test_options(walk_grammars)
target_link_libraries(walk_grammars PRIVATE gpt2::grammar nlohmann_json::nlohmann_json)
