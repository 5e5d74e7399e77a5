target_sources(gpt2 PRIVATE
  engine.cpp
  generating.cpp
  jobs.cpp
  open.cpp
  page_pool.cpp
  planner.cpp
  runtime.cpp
  scheduler.cpp
  scorer.cpp
  scored_text.cpp
  scored_words.cpp)
