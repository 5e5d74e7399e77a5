target_sources(gpt2 PRIVATE
  added_tokens.cpp
  bpe.cpp
  codec.cpp
  merges.cpp
  normalizer.cpp
  stream_decoder.cpp
  vocabulary.cpp
  windows.cpp
  wordpiece.cpp
  words.cpp)
if(TARGET gpt2_sentencepiece)
  target_sources(gpt2 PRIVATE sentencepiece.cpp)
  target_link_libraries(gpt2 PRIVATE gpt2_sentencepiece)
else()
  target_sources(gpt2 PRIVATE sentencepiece_absent.cpp)
endif()
