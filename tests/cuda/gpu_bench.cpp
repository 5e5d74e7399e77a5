// The measurements of `./run gpu-check`. Each prints one JSON object.
//
// usage: gpu_bench speed|cudnn|kernels MODEL_FOLDER int8|f16 TOKENS
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <stdexcept>

#include "cuda/pass.hpp"
#include "cuda/self_test.hpp"
#include "doctor/survey.hpp"
#include "gpt2/gpt2.hpp"

namespace gpt2 {
namespace {

using Json = nlohmann::ordered_json;

constexpr int rounds = 3;
constexpr int batch_sizes[] = {1, 8, 32};

template <class T>
T value_of(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

/// Tokens a second: of the prompt if `tokens` is 0, and otherwise of those after the first.
double rate_of(Engine& engine, int requests, int prompt_tokens, int tokens) {
  static Token first_token = 0;  // Each prompt is new, so none comes from the prefix cache.
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < requests; ++i) {
    Request request{.max_tokens = tokens + 1, .seed = 1, .ignore_eos = true};
    request.tokens.assign(prompt_tokens, ++first_token % 256);
    value_of(engine.submit(std::move(request)));
  }
  std::set<RequestId> begun;
  int count = tokens == 0 ? prompt_tokens : 0;
  while (!engine.idle()) {
    const bool is_timed = tokens == 0 || std::ssize(begun) == requests;
    for (const Event& event : engine.step()) {
      if (event.error != nullptr) throw std::runtime_error(event.error->message);
      begun.insert(event.request);
      count += int(is_timed && tokens > 0);
    }
    if (!is_timed) start = std::chrono::steady_clock::now();
  }
  return count / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Json speed(const char* folder, Options options, int tokens) {
  options.batch_size = std::ranges::max(batch_sizes);
  options.draft = false;  // Random weights repeat themselves, so drafts would flatter the speed.
  Json warnings = Json::array();
  options.on_log = [&](LogLevel level, std::string_view message) {
    if (level == LogLevel::warning) warnings.push_back(message);
  };
  const cuda::Session observer(cuda::choose_card({}));
  options.gpu = observer.card().index;
  Engine engine = value_of(Engine::open(folder, options));
  const std::uint64_t free_when_open = observer.free_bytes();

  const auto median = [&](int requests, int prompt_tokens, int count) {
    std::vector<double> rates(rounds);
    for (double& rate : rates) rate = rate_of(engine, requests, prompt_tokens, count);
    std::ranges::sort(rates);
    return rates[rounds / 2];
  };
  const Plan& plan = engine.plan();
  Json rates;
  for (const int size : batch_sizes) rates[fmt::format("batch {}", size)] = median(size, 1, tokens);
  rates["full context"] = median(1, plan.context - tokens, tokens);
  rates["prompt"] = median(1, plan.context, 0);
  return {{"rates", rates},
          {"warnings", warnings},
          {"planned_bytes", plan.total_bytes},
          {"driver_bytes", plan.driver_bytes},
          {"promised_free_bytes", plan.free_bytes - plan.total_bytes},
          {"free_bytes_when_open", free_when_open},
          {"free_bytes_at_end", observer.free_bytes()}};
}

/// Microseconds for each stage by each route, in the middle of the context. All weights are zero.
Json kernel_times(const char* folder, const Options& options) {
  using cuda::Session;
  model::Config config;
  config.shape = value_of(plan(folder, options)).model;
  const int context = config.shape.positions;
  const int table_words = divide_up(context, model::page_positions);
  const int most = std::ranges::max(batch_sizes);
  const model::Capacity capacity{context, most, most, most, most * table_words};
  const cuda::FastPaths paths = cuda::FastPaths::all(false);
  const auto lay_out = [&](Arena& arena) {
    const auto weights =
        cuda::place_weights(cuda::noise_network(config), options.precision, context, arena);
    return place_buffers(weights, capacity, paths, arena);
  };

  Session session(cuda::choose_card({}));
  const Session::Visit visit(session);
  Arena counted({}, cuda::card_alignment);
  lay_out(counted);
  const Session::Block block(session, Session::Block::Kind::card, counted.taken());
  Arena arena(block.bytes(), cuda::card_alignment);
  const cuda::Layout layout = lay_out(arena);
  session.clear(block.bytes());
  session.blas().use_workspace(layout.blas_workspace);

  std::vector<std::int32_t> pages(capacity.pages);
  std::iota(pages.begin(), pages.end(), 0);
  std::vector<cuda::device::Row> rows;
  std::vector<cuda::device::Wanted> wanted;
  for (int row = 0; row < most; ++row) {
    rows.push_back({.token = 0, .position = context / 2, .table = row * table_words, .run = 1});
    wanted.push_back({row, 0, 40, config.shape.vocabulary, {{}, {}, 1, 0, {}, {}}});
  }
  session.copy(layout.agenda.lists(), std::as_bytes(std::span(pages)));
  session.copy(layout.agenda.rows(), std::as_bytes(std::span(rows)));
  session.copy(const_cast<cuda::device::Wanted*>(layout.head.picked),
               std::as_bytes(std::span(wanted)));

  Json times;
  const char* names[] = {"c_attn", "attention", "attn_proj", "c_fc", "mlp_proj"};
  const std::size_t layer_stages = layout.first_layer().size();
  for (const int size : batch_sizes) {
    // A graph holds a stage of every layer, so the weights come from memory as they do in a step.
    const auto time = [&](const std::string& name, const std::vector<cuda::Stage>& stages) {
      const bool is_product = std::holds_alternative<cuda::device::Linear>(stages[0]);
      for (const cuda::Route route : routes_for(size, paths)) {
        const float total =
            session.microseconds(cuda::Pass{session, layout, size, route}.record(stages));
        const std::string key = is_product ? fmt::format("{} ({})", name, name_of(route)) : name;
        times[fmt::format("batch {}", size)][key] = total / float(stages.size());
        if (!is_product) break;
      }
    };
    time("embed", {layout.body[0]});
    for (std::size_t place = 0; place < layer_stages; ++place) {
      std::vector<cuda::Stage> stages;
      for (std::size_t i = 1 + place; i < layout.body.size(); i += layer_stages)
        stages.push_back(layout.body[i]);
      time(names[place], stages);
    }
    time("head", {layout.head});
    time("summarise", {layout.summarise});
  }
  return times;
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) try {
  if (argc != 5)
    throw std::runtime_error("usage: gpu_bench speed|cudnn|kernels MODEL_FOLDER int8|f16 TOKENS");
  const bool is_int8 = std::string_view(argv[3]) == "int8";
  const gpt2::Options options{.precision = is_int8 ? gpt2::Precision::int8 : gpt2::Precision::f16,
                              .device = gpt2::Device::cuda,
                              .cudnn = std::string_view(argv[1]) == "cudnn"};
  const gpt2::Json report = std::string_view(argv[1]) != "kernels"
                                ? gpt2::speed(argv[2], options, std::stoi(argv[4]))
                                : gpt2::kernel_times(argv[2], options);
  std::puts(report.dump().c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
