target_sources(gpt2_tests PRIVATE
  accounting_test.cpp adapter_test.cpp bad_files_test.cpp fixture.cpp formats_test.cpp
  memory_test.cpp tensorflow_test.cpp)
