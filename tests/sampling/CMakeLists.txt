target_sources(gpt2_device_tests PRIVATE
  choices_test.cpp
  constraint_test.cpp
  generation_test.cpp
  puppet.cpp
  same_text_test.cpp
  sampling_test.cpp
  scoring_test.cpp
  states_test.cpp)
target_sources(gpt2_tests PRIVATE text_ends_test.cpp word_ban_test.cpp)
