// A memory plan, as the start line and `--dry-run` show it.
#pragma once

#include <cstdint>
#include <string>

#include "flags/model_flags.hpp"
#include "gpt2/options.hpp"

namespace cli {

bool on_gpu(const gpt2::Plan& plan);

std::string summary(const EngineFlags& flags, const gpt2::Plan& plan);
std::string plan_as_text(const gpt2::Plan& plan, std::uint64_t budget_bytes);
std::string plan_as_json(const gpt2::Plan& plan, const gpt2::Options& options);

}  // namespace cli
