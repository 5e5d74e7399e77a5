target_sources(gpt2 PRIVATE
  backend.cpp batch.cpp int8_rows.cpp isa.cpp layout.cpp packer.cpp row_reader.cpp sifter.cpp
  weight_loader.cpp workers.cpp)
