target_sources(gpt2_tests PRIVATE
  added_tokens_test.cpp bpe_test.cpp gpt2_vocabulary_test.cpp loading_test.cpp
  stream_decoder_test.cpp tokenizer_folder.cpp words_test.cpp)
