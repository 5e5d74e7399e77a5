// The card's fast paths, on the emulator: what they compute, what they cost, and how they fail.
#include <algorithm>
#include <cstring>
#include <random>

#include "cpu/backend.hpp"
#include "cuda/backend.hpp"
#include "cuda/self_test.hpp"
#include "doctor/survey.hpp"
#include "emulator/machine.hpp"
#include "kernels/numbers.hpp"
#include "reference/reference.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using emulator::Machine;
using emulator::Usage;

const Options exact_on_card = {.precision = Precision::f32, .device = Device::cuda};

Engine open_on_cpu(const ModelFolder& folder) {
  return *Engine::open(folder.path(), {.precision = Precision::f32});
}

auto warnings_into(std::string& log) {
  return [&log](LogLevel level, std::string_view message) {
    if (level == LogLevel::warning) log += message;
  };
}

/// What the card does during `work`.
template <class Work>
Usage cost_of(Work work) {
  const Usage before = emulator::usage();
  work();
  const Usage after = emulator::usage();
  return {.bytes_to_host = after.bytes_to_host - before.bytes_to_host,
          .graph_launches = after.graph_launches - before.graph_launches,
          .kernels = after.kernels - before.kernels,
          .products = after.products - before.products,
          .weight_bytes = after.weight_bytes - before.weight_bytes,
          .waits = after.waits - before.waits};
}

/// Zeros, which load much faster than weights that must be rounded.
struct ZeroWeights final : model::Int8Source {
  void read(int /*first*/, const model::Int8Rows& into) const override {
    for (const auto part : {into.values, into.scales, into.exact}) {
      if (!part.empty()) std::memset(part.data(), 0, part.size());
    }
  }
  void read_exact_inputs(std::span<int> into) const override { std::ranges::fill(into, -1); }
};

/// The cost of one decode step at int8, for a model of GPT-2 124M's widths. Each row has a penalty.
Usage cost_of_decode(int layers, int vocabulary, int batch_size, bool counting_only) {
  const Machine machine;
  model::Config config;
  config.shape = {layers, 12, 768, 3072, vocabulary, 16};
  model::Network network = cuda::noise_network(config);
  const auto zeros = std::make_shared<ZeroWeights>();
  for (model::Stage& stage : network.stages) {
    if (auto* embed = std::get_if<model::Embed>(&stage)) embed->tokens.quantized = zeros;
    if (auto* linear = std::get_if<model::Linear>(&stage)) linear->weights.matrix.quantized = zeros;
    if (auto* head = std::get_if<model::Head>(&stage)) head->weights.quantized = zeros;
  }
  emulator::set_counting_only(counting_only);
  const auto gpu = cuda::make_hardware(cuda::choose_card({}), config, false, cpu::choose_kernels());
  gpu->start();
  const auto weights = gpu->pack(network, Precision::int8, 16, 1);
  weights->load([](double) {});
  const auto backend =
      weights->make_backend({16, batch_size, batch_size, batch_size, batch_size}, 1);
  emulator::set_counting_only(true);  // Spares the rehearsals of cuBLAS.
  backend->allocate([](double) {});
  emulator::set_counting_only(counting_only);

  const std::vector<Token> text = {7};
  std::vector<model::Page> pages(batch_size);
  std::vector<model::Row> rows;
  for (model::Page& page : pages) {
    page = int(rows.size());
    rows.push_back({.token = text[0],
                    .pages = &page,
                    .want = model::Want::candidates,
                    .top = 40,
                    .tokens = vocabulary,
                    .controls = {.seen = text, .repetition_penalty = 1.2F}});
  }
  return cost_of([&] {
    backend->begin(rows);
    while (!backend->advance(Deadline::max())) {
    }
    REQUIRE(backend->failure() == nullptr);
  });
}

TEST_CASE("a sound card passes the self-test of every fast path", "[emulator][barriers]") {
  const Machine machine;
  // The feed-forward block is wide enough to be split, and to take a few-rows block two turns.
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 16, .inner_width = 1030});
  const auto precision = GENERATE(Precision::f32, Precision::int8);
  const auto no_warning = [](LogLevel level, std::string_view message) {
    CAPTURE(message);
    CHECK(level != LogLevel::warning);
  };
  CHECK(Model::open(folder.path(),
                    {.precision = precision, .device = Device::cuda, .on_log = no_warning}));
}

TEST_CASE("a step of 124M at batch 32 is at most 80 kernels, and 2 KB for a token", "[emulator]") {
  const Usage step = cost_of_decode(12, 50257, 32, true);
  CAPTURE(step.kernels, step.bytes_to_host);
  CHECK(step.products == 0);
  CHECK(step.kernels > 12 * 5);
  CHECK(step.kernels + 1 <= 80);  // With the draw of a step that is queued ahead.
  CHECK(step.bytes_to_host / 32 <= 2000);
}

TEST_CASE("a step at batch 32 reads each int8 weight once", "[emulator]") {
  const Usage step = cost_of_decode(1, 256, 32, false);
  const int layer = 768 * (3 * 768 + 768 + 2 * 3072);
  const int embedded_rows = 32;
  CHECK(step.products == 0);
  CHECK(step.weight_bytes == layer + 768 * (256 + embedded_rows));
}

TEST_CASE("a prompt of 1,024 tokens takes one step", "[emulator]") {
  const Machine machine;
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 8, .positions = 1024});
  Engine engine = open(folder.path(), {.precision = Precision::int8, .device = Device::cuda});
  const Request request{.max_tokens = 1, .ignore_eos = true, .tokens = random_tokens(1024, 1)};
  const Usage cost = cost_of([&] { CHECK(generate(engine, request).tokens.size() == 1); });
  CHECK(cost.graph_launches == 2);  // The body and the head.
}

TEST_CASE("the card does not wait for the host between ordinary tokens", "[emulator][barriers]") {
  const Machine machine;
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 16});
  Engine cpu = open_on_cpu(folder);
  Options options = exact_on_card;
  options.batch_size = 3;
  options.draft = false;
  Engine engine = open(folder.path(), options);

  // The text crosses a page.
  const Request plain{.max_tokens = 12, .seed = 1, .ignore_eos = true};
  std::vector<Request> requests(5, plain);
  requests[1].temperature = 0;
  requests[2].top_p = 0.7F;
  requests[2].min_p = 0.3F;
  requests[3].repetition_penalty = 1.5F;
  requests[3].no_repeat_ngram = 2;
  requests[4].samples = 3;
  for (unsigned seed = 0; Request & request : requests) {
    // A page that the prefix cache already has would replace the text's own, and cost a step.
    request.tokens = random_tokens(9, ++seed);
    const Usage cost =
        cost_of([&] { CHECK(generate(engine, request).tokens == generate(cpu, request).tokens); });
    CHECK(cost.waits == 1);  // For the last token.
    CHECK(cost.graph_launches == 2 * 12);
    CHECK(cost.bytes_to_host / 12 / request.samples <= 2000);
  }
}

// The tests above take shortcuts to be quick. This one takes none, and prints the figures that
// docs/gpu.md gives.
TEST_CASE("GPT-2 124M at int8 keeps to its counts on a card", "[emulator][real]") {
  const auto folder = real_model("gpt2");
  const Machine machine;
  Engine engine = open(
      folder,
      {.batch_size = 32, .precision = Precision::int8, .device = Device::cuda, .draft = false});
  Request request{.max_tokens = 1, .seed = 1, .ignore_eos = true, .repetition_penalty = 1.2F};

  request.tokens = random_tokens(1024, 1, 50257);
  const Usage prompt = cost_of([&] { CHECK(generate(engine, request).tokens.size() == 1); });
  CHECK(prompt.graph_launches == 2);  // The body and the head.

  // Two steps, of which the card draws and queues the second by itself.
  request.max_tokens = 2;
  for (Token token = 0; token < 32; ++token) {
    request.tokens = {token};
    REQUIRE(engine.submit(request));
  }
  const Usage batch = cost_of([&] {
    for (const auto& [id, completion] : drain(engine)) CHECK(completion.tokens.size() == 2);
  });
  const std::int64_t kernels = (batch.kernels + 1) / 2;  // Only one of the steps has a draw.
  const std::uint64_t layer = 768 * (3 * 768 + 768 + 2 * 3072);
  const std::uint64_t padded_vocabulary = 50304;
  const std::uint64_t embedded_rows = 32;
  CHECK(batch.graph_launches == 4);
  CHECK(batch.products == 0);
  CHECK(kernels <= 80);
  CHECK(batch.weight_bytes / 2 == 12 * layer + 768 * (padded_vocabulary + embedded_rows));

  request.max_tokens = 6;
  request.tokens = {464, 3290};
  const Usage text = cost_of([&] { CHECK(generate(engine, request).tokens.size() == 6); });
  CHECK(text.graph_launches == 2 * 6);
  CHECK(text.waits == 1);  // For the last token.
  CHECK(text.bytes_to_host / 6 <= 2000);

  WARN("kernels in a step at batch 32: "
       << kernels << "\nbytes of weights read in that step: " << batch.weight_bytes / 2
       << "\nwaits between tokens: " << text.waits - 1
       << "\nbytes to the host for a token: " << text.bytes_to_host / 6
       << "\nsteps for a prompt of 1,024 tokens: " << prompt.graph_launches / 2);
}

TEST_CASE("a card runs ahead where drafts would not pay, and drafts where they do", "[emulator]") {
  const Machine machine;
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 16});
  Engine engine = open(folder.path(), exact_on_card);
  Request request{.max_tokens = 12, .seed = 1, .temperature = 5, .ignore_eos = true};
  CHECK(cost_of([&] { generate(engine, request); }).waits == 1);

  request.max_tokens = 40;
  request.logit_bias = {{65, 1000}};
  const Usage cost =
      cost_of([&] { CHECK(generate(engine, request).tokens == std::vector(40, 65)); });
  CHECK(cost.graph_launches / 2 < 20);
}

TEST_CASE("controls and wrong guesses on the card give the CPU's texts", "[emulator][barriers]") {
  const Machine machine;
  const ModelFolder folder(
      {.layers = 1, .heads = 1, .width = 16, .vocabulary = 2100, .positions = 24});
  const auto texts_on = [&](Device device) {
    Engine engine = *Engine::open(folder.path(),
                                  {.batch_size = 3, .precision = Precision::f32, .device = device});
    std::mt19937 random(1);
    const auto one_in = [&](unsigned count) { return random() % count == 0; };
    for (unsigned number = 0; number < 10; ++number) {
      // Few distinct tokens repeat. Long texts move their window, and bans refuse the card's draw.
      Request request{.max_tokens = 3 + int(random() % 6),
                      .seed = number,
                      .top_k = one_in(2) ? 128 : 3,
                      .tokens = random_tokens(2 + int(random() % 20), number % 3, 6)};
      for (Token token = 0; token < 80; ++token) request.logit_bias.push_back({token % 6, 0.5F});
      if (one_in(2)) request.repetition_penalty = 1.6F;
      if (one_in(2)) request.no_repeat_ngram = 1 + int(random() % 3);
      if (one_in(3)) request.logit_bias.push_back({2099, 8});
      if (one_in(2)) request.min_tokens = 2;
      if (one_in(3)) request.logit_bias.push_back({*engine.tokenizer().encode("a")->data(), 9});
      request.ban = {"a", "aa"};
      REQUIRE(engine.submit(request));
    }
    std::vector<std::vector<Token>> texts;
    for (const auto& [id, completion] : drain(engine)) texts.push_back(completion.tokens);
    return texts;
  };
  CHECK(texts_on(Device::cuda) == texts_on(Device::cpu));
}

TEST_CASE("the card finds the best token that is left, wherever the others lie",
          "[emulator][barriers]") {
  const Machine machine;
  // All logits are far below zero, as GPT-2's are.
  const auto lower_logits = [](TinyTensor& tensor) {
    if (tensor.name == "ln_f.bias") tensor.values[0] = -2000;
    for (std::size_t i = 0; tensor.name == "wte.weight" && i < tensor.values.size(); i += 8)
      tensor.values[i] = 1;
  };
  const ModelFolder folder(
      {.layers = 1, .heads = 1, .width = 8, .vocabulary = 2100, .edit = lower_logits});
  // Each token is another warp's, and may come only once.
  Request request{.max_tokens = 8, .temperature = 0, .tokens = {0}, .no_repeat_ngram = 1};
  std::vector<Token> expected;
  for (int rank = 0; rank < request.max_tokens; ++rank) {
    expected.push_back(2000 - 233 * rank);
    request.logit_bias.push_back({expected.back(), float(1000 - 100 * rank)});
  }
  Engine engine = open(folder.path(), exact_on_card);
  CHECK(generate(engine, request).tokens == expected);
}

TEST_CASE("biases that are too many for the card are applied on the host", "[emulator]") {
  const Machine machine;
  const ModelFolder folder(
      {.layers = 1, .heads = 1, .width = 8, .vocabulary = 2000, .positions = 2});
  Request request{.max_tokens = 2, .seed = 1};
  for (Token token = 1; token < 2000; ++token) request.logit_bias.push_back({token, -100});
  Engine engine = open(folder.path(), exact_on_card);
  const Usage cost = cost_of([&] { CHECK(generate(engine, request).tokens == std::vector{0, 0}); });
  CHECK(cost.bytes_to_host > 2 * 2000 * sizeof(float));
}

TEST_CASE("attention that is split among blocks has the reference's logits", "[emulator]") {
  const Machine machine;
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 8, .positions = 272});
  const auto tokens = random_tokens(264, 1);
  const Logits expected = Reference(folder.path()).logits(tokens);
  Engine engine = open(folder.path(), exact_on_card);
  const auto error_after = [&](int length) {
    std::vector<float> last;
    const auto keep = [&](auto, std::span<float> logits) {
      last.assign(logits.begin(), logits.end());
    };
    generate(
        engine,
        {.max_tokens = 1, .tokens = {tokens.begin(), tokens.begin() + length}, .on_logits = keep});
    return relative_error(last, expected[length - 1]);
  };
  // After the first, each takes its full pages from the prefix cache, and has up to 8 rows left.
  for (const int length : {264, 257, 129, 136, 263}) CHECK(error_after(length) < 1e-5);
  emulator::set_defect("__ldcg");
  CHECK(error_after(257) > 1e-3);
}

TEST_CASE("the route that is fastest on the card serves, with the same logits", "[emulator]") {
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 16, .inner_width = 520});
  const Precision precision = GENERATE(Precision::int8, Precision::f16);
  const auto [slow, length, cublas] = GENERATE(table<std::string, int, std::string>({
      {"cuBLAS", 60, ""},
      {"tiles_kernel", 20, "cuBLAS f16"},
      {"cuBLAS f16", 70, "cuBLAS f32"},
  }));
  CAPTURE(precision, slow);
  const Machine machine;
  emulator::set_slow(slow);
  Engine engine = open(folder.path(), {.precision = precision, .device = Device::cuda});
  const auto tokens = random_tokens(length, 1);
  const Logits expected = Reference(folder.path()).logits(tokens);
  Logits logits;
  const Usage cost = cost_of([&] { logits = logits_of(engine, tokens); });
  CHECK(relative_error(flat(logits), flat(expected)) < (precision == Precision::f16 ? 5e-3 : 5e-2));
  CHECK((cost.products == 0) == cublas.empty());
  if (cublas.empty()) return;
  emulator::set_defect(cublas);
  CHECK(logits_of(engine, tokens) != logits);
}

TEST_CASE("the head takes the route that is fastest for the head", "[emulator]") {
  const Machine machine;
  // cuBLAS beats the slowed tiles on a layer, but would have to widen this head in 63 slices.
  const ModelFolder folder(
      {.layers = 1, .heads = 1, .width = 16, .vocabulary = 8000, .positions = 16});
  emulator::set_slow("tiles_kernel");
  Engine engine = open(folder.path(), {.precision = Precision::int8, .device = Device::cuda});
  const Usage cost = cost_of([&] { CHECK(engine.score({.tokens = random_tokens(12, 1)})); });
  CHECK(cost.products == 4);
}

TEST_CASE("the self-test summarises with as many threads as the model will", "[emulator]") {
  const int vocabulary = GENERATE(2048, 2049);
  const ModelFolder folder(
      {.layers = 1, .heads = 1, .width = 8, .vocabulary = vocabulary, .positions = 4});
  const Machine machine;
  emulator::set_defect(vocabulary == 2048 ? "Summarise) of 256 threads" : "of 1024 threads");
  const auto engine = Engine::open(folder.path(), exact_on_card);
  REQUIRE_FALSE(engine);
  CHECK_THAT(engine.error().message, ContainsSubstring("computes wrongly"));
}

TEST_CASE("a card that draws wrongly stops running ahead, and says so", "[emulator]") {
  const Machine machine;
  emulator::set_dead("draw_kernel");
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 16, .positions = 16});
  std::string log;
  Options options = exact_on_card;
  options.draft = false;
  options.on_log = warnings_into(log);
  Engine engine = open(folder.path(), options);
  CHECK_THAT(log, ContainsSubstring("queueing a token ahead is switched off"));

  Engine cpu = open_on_cpu(folder);
  const Request request{.max_tokens = 6, .seed = 1, .ignore_eos = true};
  const Usage cost =
      cost_of([&] { CHECK(generate(engine, request).tokens == generate(cpu, request).tokens); });
  CHECK(cost.graph_launches == 2 * 6);  // No step is done twice.
}

TEST_CASE("a fast path that gives an error is switched off, and the card serves", "[emulator]") {
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 16, .positions = 32});
  std::string log;
  const Options options{.precision = Precision::f16,
                        .device = Device::cuda,
                        .on_log = [&](LogLevel, std::string_view message) { log += message; }};
  // The first products are the plain path's, and an error there refuses the card.
  for (int nth = 16; nth < 256 && log.find("switched off") == std::string::npos; nth += nth / 4) {
    const Machine machine;
    emulator::fail_call("cublasGemmEx", cudaErrorInvalidValue, nth);
    const bool opened = bool(Engine::open(folder.path(), options));
    if (log.find("switched off") != std::string::npos) CHECK(opened);
  }
  CHECK_THAT(log, ContainsSubstring("is switched off") && ContainsSubstring("multiplying"));
}

TEST_CASE("a fast path that computes wrongly is switched off, and says so", "[emulator]") {
  const auto [part, named] = GENERATE(table<std::string, std::string>({
      {"few_rows_kernel", "the kernel for up to 8 rows"},
      {"tiles_kernel", "the kernel for up to 64 rows"},
      {"cuBLAS f16", "cuBLAS's f16 product"},
      {"__ldcg", "split attention"},
  }));
  CAPTURE(part);
  const Machine machine;
  emulator::set_defect(part);
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 16, .positions = 144});
  const Reference reference(folder.path());
  std::string log;
  Engine engine =
      open(folder.path(),
           {.precision = Precision::f16, .device = Device::cuda, .on_log = warnings_into(log)});
  CHECK_THAT(log, ContainsSubstring(named + " is switched off"));
  CHECK(log.find("switched off") == log.rfind("switched off"));

  const auto compare = [&](std::span<const Token> in_view, std::span<float> logits) {
    const auto expected = reference.logits({in_view.begin(), in_view.end()}).back();
    CHECK(relative_error({logits.begin(), logits.end()}, expected) < 5e-3);
  };
  for (const int length : {12, 130}) {
    generate(engine, {.max_tokens = 2,
                      .ignore_eos = true,
                      .tokens = random_tokens(length, length),
                      .on_logits = compare});
  }
}

}  // namespace
}  // namespace gpt2::test
