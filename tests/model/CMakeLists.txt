target_sources(gpt2_tests PRIVATE config_test.cpp weights_test.cpp)
