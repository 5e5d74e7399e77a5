#include "cuda/self_test.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "base/failure.hpp"
#include "cpu/backend.hpp"

namespace gpt2::cuda {
namespace {

using model::Want;

/// One for each kind of kernel. They follow each other in one text, so that the last, which is for
/// cuBLAS and cuDNN, comes after cached positions, crosses a page and leaves its bucket part empty.
constexpr std::array batch_sizes = {1, 2, 4, 8, 13};
constexpr int most_tested_rows = 16;
constexpr int tested_positions = 32;
constexpr int top = 5;

/// Evenly spread values, which are worked out as they are read.
class Noise final : public model::FloatSource {
 public:
  Noise(float reach, std::uint64_t seed) : reach_(reach), seed_(seed) {}

  void read(std::uint64_t first, std::span<float> into, Precision /*precision*/) const override {
    for (float& value : into) {
      std::uint64_t bits = (seed_ << 32) + sizeof(float) * first++;
      for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * 0x9E3779B97F4A7C15;
      value = reach_ * (float(bits >> 40) / 0x1p23F - 1);
    }
  }

 private:
  float reach_;
  std::uint64_t seed_;
};

/// One layer with the real model's heads and activation, and no larger in any size.
class Miniature : public model::Network {
 public:
  explicit Miniature(const model::Config& real) : Network{real, {}} {
    ModelShape& shape = config.shape;
    shape.layers = 1;
    shape.heads = std::min(shape.heads, 2);
    shape.width = shape.heads * real.head_size();
    shape.inner_width = std::min(shape.inner_width, 1088);  // More than a block takes at once.
    shape.vocabulary = std::min(shape.vocabulary, 300);

    model::Weights weights;
    weights.tokens = weights.head = {noise(shape.vocabulary, shape.width, 1), true};
    weights.positions = noise(tested_positions, shape.width, 1);
    weights.layers.push_back({.ln_1 = norm(),
                              .c_attn = affine(shape.width, 3 * shape.width),
                              .attn_proj = affine(shape.width, shape.width),
                              .ln_2 = norm(),
                              .c_fc = affine(shape.width, shape.inner_width),
                              .mlp_proj = affine(shape.inner_width, shape.width)});
    weights.ln_f = norm();
    // Unscaled scores would make the softmax so sharp that rounding looks like a fault.
    config.scale_by_head_size = true;
    stages = forward_pass(config, weights);
  }

 private:
  model::Weight noise(int rows, int columns, float reach) {
    return {std::make_shared<Noise>(reach, tensors_++), rows, columns};
  }
  /// With the usual epsilon, a very narrow norm would magnify rounding until it looks like a fault.
  model::Norm norm() {
    return {noise(1, config.shape.width, 1.7F), noise(1, config.shape.width, 0.5F), 0.1F};
  }
  /// Its outputs are about as large as its inputs.
  model::Affine affine(int inputs, int outputs) {
    return {{noise(inputs, outputs, std::sqrt(3.F / float(inputs)))}, noise(1, outputs, 0.5F)};
  }

  std::uint64_t tensors_ = 0;
};

class Runner {
 public:
  Runner(const model::Hardware& hardware, const model::Network& network, Precision precision,
         const model::Capacity& capacity)
      : weights_(hardware.pack(network, precision, capacity.context, 1)) {
    weights_->load([](double) {});
    backend_ = weights_->make_backend(capacity, 1);
    backend_->allocate([](double) {});
  }

  model::Backend& run(std::span<const model::Row> rows) {
    backend_->begin(rows);
    while (!backend_->advance(Deadline::max())) {
    }
    if (const Error* failure = backend_->failure()) throw Failure(*failure);
    return *backend_;
  }

 private:
  std::unique_ptr<model::PackedWeights> weights_;
  std::unique_ptr<model::Backend> backend_;
};

/// How far a row's results are from the logits that they should follow from. NaN if any is NaN.
double distance(model::Backend& card, const model::Row& row, int index,
                std::span<const float> expected, const kernels::Kernels& kernels) {
  double worst = 0;
  const auto compare = [&](double found, double wanted) {
    if (!std::isnan(worst) && !(std::abs(found - wanted) <= worst))
      worst = std::abs(found - wanted);
  };
  std::vector<float> sorted(expected.begin(), expected.end());
  std::ranges::sort(sorted, std::greater{});
  const double log_sum_exp = kernels.score(expected.data(), int(expected.size()), 0).log_sum_exp;

  if (row.want == Want::score) {
    const auto [logprob, rank, entropy] = card.score(index);
    compare(logprob, expected[row.target] - log_sum_exp);
    compare(rank >= 1 && rank <= std::ssize(sorted) ? sorted[rank - 1] : NAN, expected[row.target]);
    return worst;
  }
  if (row.want == Want::logits) {
    const std::span<const float> logits = card.logits(index);
    for (std::size_t token = 0; token < logits.size(); ++token)
      compare(logits[token], expected[token]);
    return worst;
  }
  const model::Candidates found = card.candidates(index);
  for (int rank = 0; const auto [logit, token] : found.best) {
    compare(logit, expected[token]);
    compare(logit, sorted[rank++]);
  }
  compare(std::ssize(found.best) == row.top ? found.log_sum_exp : NAN, log_sum_exp);
  return worst;
}

/// As a share of the largest logit, and several times what rounding gives. At int8 only the CPU
/// rounds the activations.
double tolerance(Precision precision) {
  if (precision == Precision::f32) return 1e-4;
  return precision == Precision::f16 ? 5e-3 : 5e-2;
}

}  // namespace

void compare_with_cpu(const model::Hardware& gpu, const model::Config& config, Precision precision,
                      const model::Capacity& capacity, const kernels::Kernels& kernels) {
  const Miniature model(config);
  const int vocabulary = model.config.shape.vocabulary;
  const int most_rows = std::min(capacity.rows, most_tested_rows);
  const int context = std::clamp(capacity.context, most_rows, tested_positions);
  model::Capacity sizes{.context = context,
                        .sequences = 1,
                        .rows = most_rows,
                        .logit_rows = most_rows,
                        .pages = divide_up(context, model::page_positions)};
  const auto processor = cpu::make_hardware(kernels);
  Runner cpu(*processor, model, precision, sizes);
  sizes.logit_rows = std::min(most_rows, capacity.logit_rows);
  Runner card(gpu, model, precision, sizes);

  const std::array<model::Page, 2> pages = {sizes.pages - 1, 0};
  int position = 0;
  for (const int size : batch_sizes) {
    std::vector<model::Row> rows(std::min(size, most_rows));
    if (position + std::ssize(rows) > context) position = 0;
    for (model::Row& row : rows) {
      row = {.token = (37 * position + size) % vocabulary,
             .position = position,
             .pages = pages.data(),
             .want = Want::logits};
      ++position;
    }
    model::Backend& reference = cpu.run(rows);

    // The last row wants logits or candidates by turns, and the others a score.
    for (model::Row& row : std::span(rows).first(rows.size() - 1)) {
      row.want = Want::score;
      row.target = 11 * row.position % vocabulary;
    }
    if (size == 8 || size == 2) {
      model::Row& last = rows.back();
      last.want = Want::candidates;
      last.top = std::min(top, vocabulary);
      last.tokens = vocabulary;
      last.wants_log_sum_exp = true;
    }
    model::Backend& tested = card.run(rows);

    for (int i = 0; i < std::ssize(rows); ++i) {
      const std::span<const float> expected = reference.logits(i);
      // A very narrow model's logits can all be near zero.
      const float largest = std::max(kernels.largest_magnitude(expected.data(), vocabulary), 2.F);
      const double error = distance(tested, rows[i], i, expected, kernels) / largest;
      if (error <= tolerance(precision)) continue;
      fail(ErrorCode::device,
           "{} computes wrongly: in a test batch of {} rows its logits are {:.2g}% off the CPU's; "
           "undo any overclocking, update the driver, or use another device",
           gpu.name(), rows.size(), 100 * error);
    }
  }
}

}  // namespace gpt2::cuda
