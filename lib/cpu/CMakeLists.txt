target_sources(gpt2 PRIVATE backend.cpp batch.cpp isa.cpp layout.cpp weight_store.cpp workers.cpp)
