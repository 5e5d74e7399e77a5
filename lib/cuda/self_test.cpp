#include "cuda/self_test.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "cpu/backend.hpp"

namespace gpt2::cuda {
namespace {

using model::Want;

constexpr int tested_positions = device::tile_rows;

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

class NoiseWeights {
 public:
  model::Weight tensor(int rows, int columns, float reach) {
    return {std::make_shared<Noise>(reach, tensors_++), rows, columns};
  }
  /// With the usual epsilon, a very narrow norm would magnify rounding until it looks like a fault.
  model::Norm norm(int width) { return {tensor(1, width, 1.7F), tensor(1, width, 0.5F), 0.1F}; }
  /// Its outputs are about as large as its inputs.
  model::Affine affine(int inputs, int outputs) {
    return {{tensor(inputs, outputs, std::sqrt(3.F / float(inputs)))}, tensor(1, outputs, 0.5F)};
  }

 private:
  std::uint64_t tensors_ = 0;
};

/// One layer with the real model's head size and activation, and no larger in any size.
model::Config miniature_of(const model::Config& real) {
  model::Config config = real;
  ModelShape& shape = config.shape;
  shape.layers = 1;
  shape.heads = std::min(shape.heads, 2);
  shape.width = shape.heads * real.head_size();
  shape.inner_width = std::min(shape.inner_width, 1088);  // More than one block takes at once.
  // The search for candidates then has as many threads as it will have for the real model.
  const bool is_small = shape.vocabulary <= device::small_vocabulary;
  shape.vocabulary = std::min(shape.vocabulary, is_small ? 300 : device::small_vocabulary + 52);
  shape.positions = tested_positions;
  // Unscaled scores would make the softmax so sharp that rounding looks like a fault.
  config.scale_by_head_size = true;
  return config;
}

model::Capacity capacity_within(const std::optional<model::Capacity>& engine) {
  model::Capacity sizes{.context = tested_positions,
                        .sequences = 1,
                        .rows = tested_positions,
                        .logit_rows = device::few_rows};
  if (engine) {
    sizes.rows = std::min({sizes.rows, engine->rows, engine->pages * model::page_positions});
    sizes.context = std::clamp(engine->context, sizes.rows, tested_positions);
    sizes.logit_rows = std::min({sizes.logit_rows, engine->logit_rows, sizes.rows});
  }
  sizes.pages = divide_up(sizes.context, model::page_positions);
  return sizes;
}

/// Batches that follow each other in one text. One that would not fit starts the text again.
struct Trial {
  const char* name;
  bool FastPaths::*path;
  std::vector<int> batch_sizes;
};

/// Each size reaches a different kernel. Those above 8 leave a part of their bucket empty.
std::vector<Trial> fast_trials() {
  return {{"the kernel for up to 8 rows", &FastPaths::few_rows, {1, 2, 4, 8}},
          {"the kernel for up to 64 rows", &FastPaths::tiles, {13, 29, 61}},
          {"cuBLAS's f16 product", &FastPaths::half_products, {13}},
          {"split attention", &FastPaths::split_attention, {7, 1, 1, 8}},
          {"cuDNN's attention", &FastPaths::cudnn, {5, 13}},
          {"finding candidates on the card", &FastPaths::candidates, {8, 1}},
          {"queueing a token ahead", &FastPaths::lookahead, {1, 1}}};
}

void finish_batch(model::Backend& backend, std::span<const model::Row> rows) {
  backend.begin(rows);
  while (!backend.advance(Deadline::max())) {
  }
  if (const Error* failure = backend.failure()) throw Failure(*failure);
}

std::unique_ptr<model::PackedWeights> load_weights(const model::Hardware& hardware,
                                                   const model::Network& network,
                                                   Precision precision, int context) {
  auto weights = hardware.pack(network, precision, context, 1);
  weights->load([](double) {});
  return weights;
}

/// The largest of some differences. It stays NaN once one was.
struct Distance {
  void compare(double found, double expected) {
    const double difference = std::abs(found - expected);
    if (!std::isnan(value) && !(difference <= value)) value = difference;
  }

  double value = 0;
};

/// The size that errors are measured against. A very narrow model's logits can all be near zero.
float scale_of(std::span<const float> logits) {
  float largest = 2;
  for (const float logit : logits) largest = std::max(largest, std::abs(logit));
  return largest;
}

/// One text, and the CPU's logits for it.
class Examiner {
 public:
  Examiner(const model::Network& network, Precision precision, const model::Capacity& capacity,
           const kernels::Kernels& kernels)
      : capacity_(capacity),
        vocabulary_(network.config.shape.vocabulary),
        candidate_tokens_(std::max(vocabulary_ - 3, 1)),
        mask_(divide_up(vocabulary_, 32), 0xF7DEFBDF) {
    // The start repeats itself, so that the controls on repetition have an effect.
    for (int i = 0; i < capacity.context; ++i) {
      text_.push_back(i == 1 ? second_token() : 37 * (i < 9 ? i % 5 : i) % vocabulary_);
    }
    for (int page = capacity.pages - 1; page >= 0; --page) pages_.push_back(page);
    const auto processor = cpu::make_hardware(kernels);
    const auto weights = load_weights(*processor, network, precision, capacity.context);
    const auto cpu = weights->make_backend({capacity.context, 1, 1, 1, capacity.pages}, 1);
    cpu->allocate([](double) {});
    for (int position = 0; position < capacity.context; ++position) {
      const model::Row row = row_at(position, Want::logits);
      finish_batch(*cpu, {&row, 1});
      logits_.emplace_back(cpu->logits(0).begin(), cpu->logits(0).end());
    }
    // At position 0 these put token 0 first, the text's next token second, and the rest far behind.
    const std::vector<float>& first = logits_[0];
    bias_ = {{{0, 4 * scale_of(first) - first[0]},
              {second_token(), 3 * scale_of(first) - first[second_token()]}}};
  }

  /// Says how the card's results differ, or nothing if they are within the tolerance.
  std::string examine(const model::PackedWeights& weights, const Trial& trial,
                      double tolerance) const {
    model::Capacity sizes = capacity_;
    sizes.rows = std::min(sizes.rows, std::ranges::max(trial.batch_sizes));
    sizes.logit_rows = std::min(sizes.logit_rows, sizes.rows);
    const auto card = weights.make_backend(sizes, 1);
    card->allocate([](double) {});

    int position = 0;
    for (int size : trial.batch_sizes) {
      size = std::min(size, sizes.rows);
      if (position + size > capacity_.context) position = 0;
      std::vector<model::Row> rows;
      for (int left = size - 1; left >= 0; --left, ++position) {
        // Every fifth row is scored, which reaches each warp and each place in a warp.
        const Want other = left % 5 == 0 || size <= device::few_rows ? Want::score : Want::nothing;
        rows.push_back(left == 0 ? last_row(position, trial) : row_at(position, other));
      }
      finish_batch(*card, rows);
      for (int i = 0; i < size; ++i) {
        const double error = error_of(*card, rows[i], i);
        if (error <= tolerance) continue;
        return fmt::format("in a test batch of {} rows its logits are {:.2g}% off the CPU's", size,
                           100 * error);
      }
    }
    if (draws_at(0, trial) && !dynamic_cast<const GuessingBackend&>(*card).guessed_right()) {
      return "it draws another token than the CPU, so every step would be done twice";
    }
    return {};
  }

 private:
  Token second_token() const { return std::min(1, candidate_tokens_ - 1); }

  bool draws_at(int position, const Trial& trial) const {
    return trial.path == &FastPaths::lookahead && position == 0 && capacity_.context > 1;
  }

  model::Row row_at(int position, Want want) const {
    return {.token = text_[position],
            .position = position,
            .pages = pages_.data(),
            .want = want,
            .target = 11 * position % vocabulary_};
  }

  model::Row last_row(int position, const Trial& trial) const {
    const bool looks_ahead = trial.path == &FastPaths::lookahead;
    if (trial.path != &FastPaths::candidates && !looks_ahead) return row_at(position, Want::logits);
    model::Row row = row_at(position, Want::candidates);
    row.tokens = candidate_tokens_;
    row.top = std::min(model::max_top, row.tokens);
    row.wants_log_sum_exp = true;
    row.controls = {.bias = bias_, .seen = std::span(text_).first(position + 1)};
    if (draws_at(position, trial)) {
      // `min_p` leaves the two biased tokens, with shares of 73% and 27%. The second must be drawn.
      row.draw = {.temperature = scale_of(logits_[0]),
                  .top_k = row.top,
                  .top_p = 0.9F,
                  .min_p = 0.1F,
                  .fraction = 0.87F};
    }
    if (looks_ahead) return row;
    row.controls.repetition_penalty = 1.5F;
    row.controls.no_repeat_ngram = 2;
    row.controls.excluded = std::span(text_).last(1);
    row.controls.mask = mask_;
    return row;
  }

  /// As a share of the largest logit. NaN if any result is NaN.
  double error_of(model::Backend& card, const model::Row& row, int index) const {
    if (row.want == Want::nothing) return 0;
    std::vector<float> expected = logits_[row.position];
    const double largest = scale_of(expected);
    double total = 0;
    for (const float logit : expected) total += std::exp(logit - largest);
    const double log_sum_exp = largest + std::log(total);

    if (row.want == Want::candidates) {
      std::vector<float> scratch(text_.size());
      apply_controls(row.controls, expected, scratch);
      expected.resize(row.tokens);
    }
    std::vector<float> sorted = expected;
    std::erase(sorted, model::never);
    std::ranges::sort(sorted, std::greater{});

    Distance distance;
    if (row.want == Want::score) {
      const auto [logprob, rank, entropy] = card.score(index);
      distance.compare(logprob, expected[row.target] - log_sum_exp);
      distance.compare(rank >= 1 && rank <= vocabulary_ ? sorted[rank - 1] : NAN,
                       expected[row.target]);
    } else if (row.want == Want::logits) {
      const std::span<const float> logits = card.logits(index);
      for (int token = 0; token < vocabulary_; ++token)
        distance.compare(logits[token], expected[token]);
    } else {
      const model::Candidates found = card.candidates(index);
      if (found.best.size() != std::min<std::size_t>(row.top, sorted.size())) return NAN;
      for (int rank = 0; const auto [logit, token] : found.best) {
        distance.compare(logit, expected[token]);
        distance.compare(logit, sorted[rank++]);
      }
      distance.compare(found.log_sum_exp, log_sum_exp);
    }
    return distance.value / largest;
  }

  model::Capacity capacity_;
  int vocabulary_;
  int candidate_tokens_;
  std::vector<Token> text_;
  std::vector<model::Page> pages_;
  std::vector<std::vector<float>> logits_;
  std::array<TokenBias, 2> bias_ = {};
  std::vector<std::uint32_t> mask_;
};

/// As a share of the largest logit, and several times what rounding gives. At int8 the CPU rounds
/// the activations, and the card does not.
double tolerance(Precision precision) {
  if (precision == Precision::f32) return 1e-4;
  return precision == Precision::f16 ? 5e-3 : 5e-2;
}

}  // namespace

model::Network noise_network(const model::Config& config) {
  const ModelShape& shape = config.shape;
  NoiseWeights noise;
  model::Weights weights;
  weights.tokens = weights.head = {noise.tensor(shape.vocabulary, shape.width, 1), true};
  weights.positions = noise.tensor(shape.positions, shape.width, 1);
  for (int layer = 0; layer < shape.layers; ++layer) {
    weights.layers.push_back({.ln_1 = noise.norm(shape.width),
                              .c_attn = noise.affine(shape.width, 3 * shape.width),
                              .attn_proj = noise.affine(shape.width, shape.width),
                              .ln_2 = noise.norm(shape.width),
                              .c_fc = noise.affine(shape.width, shape.inner_width),
                              .mlp_proj = noise.affine(shape.inner_width, shape.width)});
  }
  weights.ln_f = noise.norm(shape.width);
  return {config, forward_pass(config, weights)};
}

SelfTest::SelfTest(const model::Hardware& gpu, const model::Config& config, Precision precision,
                   const std::optional<model::Capacity>& capacity)
    : gpu_(gpu),
      network_(noise_network(miniature_of(config))),
      precision_(precision),
      capacity_(capacity_within(capacity)) {}

std::uint64_t SelfTest::card_bytes() const {
  const auto weights = gpu_.pack(network_, precision_, capacity_.context, 1);
  const model::Footprint bytes =
      weights->footprint() + weights->make_backend(capacity_, 1)->footprint();
  return bytes.weights + bytes.kv + bytes.scratch + bytes.other;
}

void SelfTest::run(FastPaths& paths, const kernels::Kernels& kernels, const Log& log) const {
  const Examiner examiner(network_, precision_, capacity_, kernels);
  const auto weights = load_weights(gpu_, network_, precision_, capacity_.context);
  FastPaths passed = std::exchange(paths, {});
  const Trial plain = {"the plain path", nullptr, {5, 13, 1}};
  if (const auto fault = examiner.examine(*weights, plain, tolerance(precision_)); !fault.empty()) {
    fail(ErrorCode::device,
         "{} computes wrongly: {}; undo any overclocking, update the driver, or use another device",
         gpu_.name(), fault);
  }

  for (const Trial& trial : fast_trials()) {
    passed.lookahead = passed.lookahead && passed.candidates;
    if (!(passed.*trial.path)) continue;
    paths = {.candidates = trial.path == &FastPaths::lookahead, .part_positions = 2};
    paths.*trial.path = true;
    std::string fault;
    try {
      fault = examiner.examine(*weights, trial, tolerance(precision_));
    } catch (const Failure& failure) {
      // The user asked for cuDNN, so its refusal is the answer. A dead card fails the load itself.
      if (failure.error().code != ErrorCode::device || trial.path == &FastPaths::cudnn) throw;
      fault = failure.error().message.substr(0, failure.error().message.find('\n'));
    }
    if (fault.empty()) continue;
    passed.*trial.path = false;
    log(LogLevel::warning, "{} is switched off on {}, which will be slower: {}", trial.name,
        gpu_.name(), fault);
  }
  paths = passed;
}

}  // namespace gpt2::cuda
