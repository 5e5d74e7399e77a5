target_sources(gpt2 PRIVATE
  added_token_files.cpp
  bpe_table.cpp
  characters.cpp
  language.cpp
  piece_census.cpp
  piece_rules.cpp
  tokenizer_files.cpp
  tokenizer_json.cpp
  vocabulary_files.cpp)
