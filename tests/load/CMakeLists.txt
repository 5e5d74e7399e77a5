target_sources(gpt2_tests PRIVATE
  convert_test.cpp converted_file_test.cpp helpers.cpp host_files_test.cpp memory_test.cpp
  other_tokenizers_test.cpp)
target_sources(gpt2_device_tests PRIVATE converted_model_test.cpp)
