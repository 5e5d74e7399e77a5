target_sources(gpt2 PRIVATE
  blueprint.cpp engine.cpp generation.cpp generator.cpp job_queue.cpp language.cpp
  open.cpp page_pool.cpp penalties.cpp planner.cpp runtime.cpp sampler.cpp scheduler.cpp scorer.cpp
  scoring.cpp stop_filter.cpp)
