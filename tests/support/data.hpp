// Data that is too large for the repository. A test that asks for what is absent is skipped, so
// ask outside CHECK and REQUIRE.
#pragma once

#include <filesystem>
#include <string_view>

namespace gpt2::test {

/// A file or folder under $GPT2_TEST_DATA, such as "text/wiki.test.raw".
std::filesystem::path shared_data(std::string_view name);

/// The folder of "gpt2" or "distilgpt2": under $GPT2_TEST_MODELS (by default models/), else in
/// Hugging Face's cache. With CI=true, a missing model fails the test.
std::filesystem::path real_model(std::string_view name);

}  // namespace gpt2::test
