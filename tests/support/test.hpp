// What every test file includes: Catch2, version 2 or 3, and the helpers.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#else
#include <catch2/catch.hpp>

// Tests use the names of version 3.
// NOLINTBEGIN(readability-identifier-naming)
namespace Catch {
using Detail::Approx;
namespace Matchers {
inline auto ContainsSubstring(const std::string& text) { return Contains(text); }
}  // namespace Matchers
}  // namespace Catch
   // NOLINTEND(readability-identifier-naming)
#endif

#include <string_view>

#include "support/data.hpp"
#include "support/files.hpp"

namespace gpt2::test {

/// Ends the test, which counts as skipped unless one of its checks has failed. Call it, and what
/// calls it, outside CHECK and REQUIRE: they take any exception for a failure.
[[noreturn]] void skip(std::string_view reason);

}  // namespace gpt2::test
