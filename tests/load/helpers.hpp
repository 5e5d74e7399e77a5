#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "gpt2/gpt2.hpp"

namespace gpt2::test {

/// The bits of all logits of a short text. Fails the test on an error.
std::vector<std::uint32_t> logit_bits(Result<Engine> engine);

/// Converts to `folder`/converted.safetensors, and returns that. Fails the test on an error.
std::filesystem::path converted(const std::filesystem::path& model,
                                const std::filesystem::path& folder, Precision precision);

/// "code: message", or "no error".
std::string described(const Error& error);
template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : described(result.error());
}

inline std::vector<ModelFile> in_memory(const std::string& bytes) {
  return {{.name = "game.model", .bytes = std::as_bytes(std::span(bytes))}};
}

}  // namespace gpt2::test
