target_sources(gpt2 PRIVATE
  causes.cpp
  diagnose.cpp
  nvml.cpp)
if(GPT2_WITH_CUDA)
  target_sources(gpt2 PRIVATE survey.cpp visibility.cpp)
else()
  target_sources(gpt2 PRIVATE survey_absent.cpp)
endif()
