target_sources(gpt2 PRIVATE
  added_token_files.cpp added_tokens.cpp bpe.cpp characters.cpp codec.cpp merges.cpp sentence.cpp
  stream_decoder.cpp tokenizer.cpp tokenizer_json.cpp vocabulary.cpp vocabulary_files.cpp
  word_ban.cpp words.cpp)

target_sources(gpt2 PRIVATE bpe_table.cpp piece_census.cpp piece_rules.cpp)
if(TARGET gpt2_sentencepiece)
  target_sources(gpt2 PRIVATE sentencepiece.cpp)
  target_link_libraries(gpt2 PRIVATE gpt2_sentencepiece)
else()
  target_sources(gpt2 PRIVATE sentencepiece_absent.cpp)
endif()
