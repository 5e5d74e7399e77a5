// The GPU's part of a diagnosis. An engine chooses its card by the same survey.
#pragma once

#include <optional>

#include "cuda/card.hpp"
#include "gpt2/diagnose.hpp"

namespace gpt2::cuda {

/// Fills in the driver, the runtime, NVML, the cards, the choice among them and the verdict. The
/// cards that CUDA sees come first, by index.
Diagnosis survey_cards(std::optional<int> index);

/// These load a library, and report on it. Without cuBLAS, no card is usable.
void survey_cublas(Diagnosis& diagnosis);
void survey_cudnn(Diagnosis& diagnosis);

/// The card with this index, or else the usable one with the most free memory. Fails as `device`,
/// with the cause on one line and the fix on the next. It makes no CUDA context.
Card choose_card(std::optional<int> index);

}  // namespace gpt2::cuda
