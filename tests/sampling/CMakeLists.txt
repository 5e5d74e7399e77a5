target_sources(gpt2_device_tests PRIVATE
  generation_test.cpp puppet.cpp sampling_test.cpp scoring_test.cpp)
