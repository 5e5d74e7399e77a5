// Stands in for survey.cpp in a build without CUDA.
#include "cuda/causes.hpp"
#include "cuda/survey.hpp"

namespace gpt2::cuda {

Diagnosis survey_cards(std::optional<int> /*index*/) {
  const Verdict verdict = cause::built_without_cuda();
  return {.cuda = verdict,
          .driver = {.verdict = verdict},
          .runtime = {.verdict = verdict},
          .nvml = {.verdict = verdict}};
}

void survey_cublas(Diagnosis& diagnosis) { diagnosis.cublas.verdict = cause::built_without_cuda(); }
void survey_cudnn(Diagnosis& diagnosis) { diagnosis.cudnn.verdict = cause::built_without_cuda(); }

}  // namespace gpt2::cuda
