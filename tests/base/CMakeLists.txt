target_sources(gpt2_tests PRIVATE disk_test.cpp machine_test.cpp processor_test.cpp)
