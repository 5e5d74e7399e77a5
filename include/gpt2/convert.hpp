// One file to ship with an app: weights at one precision, config and tokenizer.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "gpt2/options.hpp"
#include "gpt2/result.hpp"

namespace gpt2 {

/// Writes a file that opens to the same logits, bit for bit, as `model` does with these options,
/// and returns its size. Only `precision`, `tokenizer`, `base` and the callbacks count. `output`
/// appears whole or not at all, and may replace only another converted file.
Result<std::uint64_t> convert(const std::filesystem::path& model,
                              const std::filesystem::path& output,
                              const Options& options = {}) noexcept;

/// What a converted file holds, or nothing for any other model. An f32 file runs at any precision,
/// and the others only at their own.
Result<std::optional<Precision>> converted_precision(const std::filesystem::path& model) noexcept;

/// The base model that a LoRA adapter asks for: a path, or a name on a hub such as "gpt2". Nothing
/// if `model` is no adapter, has its base beside it, or names none. The library downloads nothing,
/// so fetch a named model yourself and give its folder as `Options::base`.
Result<std::optional<std::string>> adapter_base(const std::filesystem::path& model) noexcept;

}  // namespace gpt2
