target_sources(gpt2_tests PRIVATE forward_test.cpp sifter_test.cpp workers_test.cpp)
