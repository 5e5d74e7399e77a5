// Catch2 2 cannot skip a test, so skips are ours under both versions: a line, and an exit code.
#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#include <catch2/internal/catch_test_failure_exception.hpp>
#else
#define CATCH_CONFIG_RUNNER
#endif

#include <iostream>

#include "support/test.hpp"

namespace {

constexpr int skipped_exit_code = 4;  // The one that Catch2 3 tells ctest to expect.
bool any_skipped = false;

}  // namespace

void gpt2::test::skip(std::string_view reason) {
  any_skipped = true;
  std::cout << "SKIPPED: " << reason << '\n';
  // Catch2 takes this to mean that the outcome is already recorded, and adds no failure.
  throw Catch::TestFailureException{};
}

int main(int argc, char** argv) {
  Catch::Session session;
#ifdef CATCH_CONFIG_RUNNER
  // Otherwise version 2 passes when a name selects no test.
  session.configData().warnings = Catch::WarnAbout::NoTests;
#endif
  // Catch2 may return the number of failures, and four of them are no skip.
  if (session.run(argc, argv) != 0) return 1;
  return any_skipped ? skipped_exit_code : 0;
}
