target_sources(gpt2_tests PRIVATE machine_test.cpp processor_test.cpp)
