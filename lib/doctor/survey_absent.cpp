// Stands in for survey.cpp in a build without CUDA.
#include "doctor/causes.hpp"
#include "doctor/survey.hpp"

namespace gpt2::cuda {

Diagnosis survey_cards(std::optional<int> /*index*/) {
  Diagnosis found;
  found.cuda = cause::built_without_cuda();
  found.driver.verdict = found.runtime.verdict = found.nvml.verdict = found.cuda;
  return found;
}

void survey_cublas(Diagnosis& diagnosis) { diagnosis.cublas.verdict = cause::built_without_cuda(); }
void survey_cudnn(Diagnosis& diagnosis) { diagnosis.cudnn.verdict = cause::built_without_cuda(); }

}  // namespace gpt2::cuda
