target_sources(gpt2 PRIVATE
  added_token_files.cpp added_tokens.cpp bpe.cpp codec.cpp merges.cpp stream_decoder.cpp
  tokenizer.cpp tokenizer_json.cpp vocabulary.cpp vocabulary_files.cpp words.cpp)
