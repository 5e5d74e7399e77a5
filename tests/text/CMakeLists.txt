target_sources(gpt2_tests PRIVATE
  added_tokens_test.cpp kinds_test.cpp bpe_test.cpp gpt2_vocabulary_test.cpp loading_test.cpp
  sentencepiece_test.cpp stream_decoder_test.cpp tokenizer_folder.cpp
  start_and_end_test.cpp tokenizer_table_test.cpp words_test.cpp)
set_source_files_properties(tokenizer_folder.cpp TARGET_DIRECTORY gpt2_tests PROPERTIES
  COMPILE_DEFINITIONS GPT2_HAS_SENTENCEPIECE=$<TARGET_EXISTS:gpt2_sentencepiece>)
