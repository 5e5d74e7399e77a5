add_executable(typing typing.cpp)
gpt2_test_options(typing)
target_link_libraries(typing PRIVATE gpt2::gpt2)
