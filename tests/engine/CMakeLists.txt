target_sources(gpt2_device_tests PRIVATE
  api_test.cpp batching_test.cpp forward_test.cpp host_test.cpp memory_test.cpp
  model_test.cpp priority_test.cpp  published_test.cpp scheduler_test.cpp)
