target_sources(gpt2 PRIVATE
  characters.cpp
  language.cpp
  named_file.cpp
  piece_census.cpp
  pipeline.cpp
  start_and_end.cpp
  tokenizer_config.cpp
  tokenizer_files.cpp
  tokenizer_json.cpp
  tokenizer_table.cpp
  vocabulary_files.cpp)
