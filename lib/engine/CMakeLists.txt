target_sources(gpt2 PRIVATE
  engine.cpp job.cpp job_queue.cpp open.cpp page_pool.cpp planner.cpp runtime.cpp sampler.cpp
  scheduler.cpp stop_filter.cpp)
