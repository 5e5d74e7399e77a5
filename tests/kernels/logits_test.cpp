#include "base/units.hpp"
#include "cpu/backend.hpp"
#include "kernels/numbers.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using kernels::Kernels;

std::vector<float> padded(std::vector<float> values) {
  values.resize(round_up<std::size_t>(values.size(), kernels::lanes), poison);
  return values;
}

TEST_CASE("exp is within two units in the last place") {
  auto powers = random_floats(20000, 1, 30);
  for (float& power : powers) power -= 30;
  powers[0] = 0;
  for (const Kernels* kernels : cpu::usable_kernels()) {
    std::vector<float> weights(powers.size());
    kernels->weigh(powers.data(), int(powers.size()), 1, weights.data());
    double worst = 0;
    for (std::size_t i = 0; i < powers.size(); ++i) {
      worst = std::max(worst, std::abs(weights[i] / std::exp(double(powers[i])) - 1));
    }
    CHECK(weights[0] == 1);
    CHECK(worst < 0x1p-23);
  }
}

TEST_CASE("log agrees with the C library's") {
  for (const Kernels* kernels : cpu::usable_kernels()) {
    for (const double x : {0.999, 1.0, 1.5, 1.6, 3.0, 50257.0, 1e38}) {
      CHECK(kernels->log(x) == Catch::Approx(std::log(x)).epsilon(1e-14));
    }
  }
}

TEST_CASE("a score is the log-softmax and the rank, with ties to the lower token") {
  const int count = GENERATE(1, 21, 50257);
  auto logits = random_floats(count, 1, 12);
  for (float& logit : logits) logit = std::round(logit * 4) / 4 - 100;
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);

  for (const int target : {0, count / 2, count - 1}) {
    int rank = 1;
    for (int i = 0; i < count; ++i) {
      rank += int(logits[i] > logits[target] || (logits[i] == logits[target] && i < target));
    }
    const auto first = kernels::portable::table.score(padded(logits).data(), count, target);
    CHECK(std::abs(first.log_sum_exp - std::log(total)) < 2e-7);
    for (const Kernels* kernels : cpu::usable_kernels()) {
      const auto score = kernels->score(padded(logits).data(), count, target);
      CHECK(score.rank == rank);
      CHECK(score.log_sum_exp == first.log_sum_exp);
    }
  }
}

TEST_CASE("scans of logits see every value and none of the padding") {
  const int count = 37;
  const std::vector<float> weights = padded(std::vector<float>(count, 0.5F));
  for (const Kernels* kernels : cpu::usable_kernels()) {
    for (int place = 0; place < count; ++place) {
      std::vector<float> logits = padded(std::vector<float>(count, -2));
      logits[place] = 3;
      CHECK(kernels->find_above(logits.data(), 0, count, -2) == place);
      CHECK(kernels->find_above(logits.data(), place + 1, count, -2) == count);
      CHECK(kernels->tally(logits.data(), weights.data(), count, 3).count == 1);
      CHECK(kernels->tally(logits.data(), weights.data(), count, -2).weight == count * 0.5F);
      CHECK(kernels->largest_magnitude(logits.data(), count) == 3);
      logits[place] = place % 2 == 0 ? poison : -INFINITY;
      CHECK(std::isnan(kernels->largest_magnitude(logits.data(), count)));
    }
  }
}

}  // namespace
}  // namespace gpt2::test
