// One model, shared by several engines.
#include <array>
#include <thread>

#include "support/engines.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

const TinyModel heavy_model = {
    .layers = 2, .heads = 2, .width = 256, .vocabulary = 3000, .positions = 64};

std::string text_on(const Model& model) {
  std::string text;
  const Request request{
      .prompt = "ab", .max_tokens = on_gpu() ? 8 : 100, .seed = 1, .ignore_eos = true};
  for (const Event& event : Engine::open(model, {.threads = 2})->stream(request)) {
    text += event.error != nullptr ? event.error->message : event.text;
  }
  return text;
}

TEST_CASE("three engines on one model, on three threads, give a lone engine's text", "[device]") {
  const ModelFolder folder;
  const Options options = on_device({.precision = Precision::f32});
  Engine lone = open(folder.path(), options);
  const std::string expected =
      generate(lone,
               {.prompt = "ab", .max_tokens = on_gpu() ? 8 : 100, .seed = 1, .ignore_eos = true})
          .text;

  std::array<std::string, 3> texts;
  std::vector<std::thread> threads;
  {
    const Result<Model> model = Model::open(folder.path(), options);
    REQUIRE(model);
    for (std::string& text : texts)
      threads.emplace_back([&text, copy = *model] { text = text_on(copy); });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::string& text : texts) CHECK(text == expected);
}

TEST_CASE("an engine keeps its model alive", "[device]") {
  const ModelFolder folder;
  Engine engine = *Engine::open(*Model::open(folder.path(), on_device()));
  CHECK(generate(engine, {.max_tokens = 3, .ignore_eos = true}).tokens.size() == 3);
}

TEST_CASE("a model's plan and an engine's add up to the short form's, and each holds") {
  const ModelFolder folder(heavy_model);
  const Options options{.batch_size = 2, .threads = 2, .precision = Precision::f32};
  std::optional<HeapWatch> watch(std::in_place);
  const Model model = *Model::open(folder.path(), options);
  watch.reset();
  CHECK(HeapWatch::peak_bytes() <= std::int64_t(model.plan().total_bytes));
  CHECK(model.plan().total_bytes == Model::plan(folder.path(), options)->total_bytes);
  CHECK(model.plan().kv_bytes == 0);

  const Plan added = *plan(model, options);
  CHECK(added.weights_bytes == 0);
  CHECK(model.plan().total_bytes + added.total_bytes == plan(folder.path(), options)->total_bytes);
  std::vector<Engine> engines(2);
  for (Engine& engine : engines) {
    watch.emplace();
    engine = *Engine::open(model, options);
    watch.reset();
    CHECK(engine.plan().total_bytes == added.total_bytes);
    CHECK(HeapWatch::peak_bytes() <= std::int64_t(added.total_bytes));
    CHECK(HeapWatch::peak_bytes() < std::int64_t(model.plan().weights_bytes / 2));
  }
}

TEST_CASE("a budget bounds the model, or the engine, that it is given for") {
  const ModelFolder folder(heavy_model);
  const std::uint64_t needed = Model::plan(folder.path())->total_bytes;
  CHECK(Model::open(folder.path(), {.memory = needed - 1}).error().code ==
        ErrorCode::out_of_memory);
  const Model model = *Model::open(folder.path(), {.memory = needed});

  const std::uint64_t least = plan(model)->minimum_bytes;
  CHECK(Engine::open(model, {.memory = least}));
  const Error refusal = Engine::open(model, {.memory = least - 1}).error();
  CHECK(refusal.code == ErrorCode::out_of_memory);
  CHECK_THAT(refusal.message, ContainsSubstring("an engine on") &&
                                  ContainsSubstring("try `context = ") &&
                                  !ContainsSubstring("weights"));
}

TEST_CASE("an engine cannot ask for other weights than its model has") {
  const ModelFolder folder;
  const Model model = *Model::open(folder.path(), {.context = 32, .precision = Precision::f16});
  const auto message = [&](const Options& options) {
    return Engine::open(model, options).error().message;
  };
  CHECK_THAT(message({.precision = Precision::int8}), ContainsSubstring("`precision` differs"));
  CHECK_THAT(message({.device = Device::cuda}), ContainsSubstring("`device` differs"));
  CHECK_THAT(message({.tokenizer = "other"}), ContainsSubstring("`tokenizer` differs"));
  CHECK(message({.context = 33}) == "context is 33, but must be from 0 to 32");
  CHECK(Engine::open(model)->plan().context == 32);
  CHECK(Engine::open(model, {.context = 16})->plan().precision == Precision::f16);
}

}  // namespace
}  // namespace gpt2::test
