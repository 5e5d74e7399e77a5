// What only an engine on a card does, on the emulator: its budget, its manners and its faults.
#include <cuda_runtime_api.h>

#include <cmath>

#include "emulator/machine.hpp"
#include "kernels/numbers.hpp"
#include "reference/reference.hpp"
#include "support/engines.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using emulator::Machine;
using emulator::usage;
using namespace std::chrono_literals;

const Options cuda = {.device = Device::cuda};
const Request short_text = {.prompt = "ab", .max_tokens = 3, .seed = 1, .ignore_eos = true};
/// Its cache is most of it: 2 MiB for each text at f16.
const TinyModel roomy = {.layers = 2, .heads = 1, .width = 64, .positions = 4096};

auto into(std::string& log) {
  return [&log](LogLevel, std::string_view message) { log += message; };
}

TEST_CASE("an engine on the CPU makes no CUDA call, and a plan makes no context", "[emulator]") {
  const Machine machine;
  const ModelFolder folder;
  Result<Engine> engine = Engine::open(folder.path());
  generate(*engine, short_text);
  CHECK(emulator::calls() == 0);
  CHECK(plan(folder.path(), cuda)->fits);
  CHECK(emulator::contexts() == 0);
}

TEST_CASE("an engine runs on the card that it was given, and on no other", "[emulator]") {
  const Machine machine({{.name = "First"}, {.name = "Second"}, {.name = "Third"}});
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.device = Device::cuda, .gpu = 1});
  CHECK_THAT(engine.plan().device, StartsWith("cuda:1 (Second"));
  CHECK(generate(engine, short_text).tokens.size() == 3);
  CHECK(usage(1).graph_launches > 0);
  CHECK(emulator::contexts() == 1);
}

TEST_CASE("the host keeps its own current card, in callbacks too", "[emulator]") {
  const Machine machine({{.memory_bytes = GiB(1)}, {.memory_bytes = GiB(2)}});
  const ModelFolder folder;
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  bool kept = true;
  const auto check_card = [&](auto...) {
    std::size_t free = 0;
    std::size_t total = 0;
    return kept &= cudaMemGetInfo(&free, &total) == cudaSuccess && total == GiB(1);
  };
  {
    Engine engine =
        open(folder.path(), {.device = Device::cuda, .gpu = 1, .on_progress = check_card});
    generate(engine, {.max_tokens = 2, .on_logits = check_card});
    check_card();
  }
  CHECK(check_card());
}

TEST_CASE("the card and the host stay within the plan, self-test and load included", "[emulator]") {
  const ModelFolder folder(roomy);
  Options options{.batch_size = 4,
                  .precision = GENERATE(Precision::int8, Precision::f32),
                  .device = Device::cuda};
  const int share = GENERATE(0, 50, 200);
  const Machine machine;
  const Plan ample = *plan(folder.path(), options);
  options.memory = ample.minimum_bytes + (ample.total_bytes - ample.minimum_bytes) * share / 100;

  std::optional<HeapWatch> watch(std::in_place);
  Engine engine = open(folder.path(), options);
  const auto allocations = usage().allocations;
  generate(engine, {.max_tokens = 2, .samples = 4, .tokens = random_tokens(40, 1)});
  watch.reset();

  const Plan& planned = engine.plan();
  CAPTURE(options.precision, share);
  CHECK(planned.total_bytes <= options.memory);
  CHECK(usage().live_bytes == planned.total_bytes);
  CHECK(usage().peak_bytes == planned.total_bytes);
  CHECK(usage().allocations == allocations);
  CHECK(HeapWatch::peak_bytes() <= std::int64_t(planned.host_bytes));
  const auto drivers = double(emulator::context_bytes + emulator::cublas_bytes);
  // The driver rounds the model's block and the engine's each up to 2 MiB.
  CHECK(std::abs(double(planned.driver_bytes) - drivers) < 2 * double(MiB(2)));
}

TEST_CASE("a model that opens alone keeps its self-test within its plan", "[emulator]") {
  const Machine machine;
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 8});
  Options options = cuda;
  options.memory = Model::plan(folder.path(), options)->total_bytes;
  REQUIRE(Model::open(folder.path(), options));
  CHECK(usage().peak_bytes <= options.memory);
}

TEST_CASE("a budget that is too small is refused without a context", "[emulator]") {
  const Machine machine;
  const ModelFolder folder(roomy);
  const auto engine = Engine::open(folder.path(), {.memory = MiB(5), .device = Device::cuda});
  CHECK(engine.error().code == ErrorCode::out_of_memory);
  CHECK_THAT(engine.error().message, ContainsSubstring("the budget is 5 MiB"));
  CHECK_THAT(engine.error().message, ContainsSubstring("try `context = "));
  CHECK(emulator::contexts() == 0);
}

TEST_CASE("the plan follows what the card has free once it is warm", "[emulator]") {
  const ModelFolder folder(roomy);
  const auto with_free = [](double mebibytes) {
    const std::uint64_t left = emulator::context_bytes + emulator::cublas_bytes + MiB(mebibytes);
    return std::vector{emulator::Card{.memory_bytes = GiB(4), .others_bytes = GiB(4) - left}};
  };
  // 96 MiB are left free.
  {
    const Machine machine(with_free(96 + 12));
    std::string log;
    const Engine engine =
        open(folder.path(), {.batch_size = 16, .device = Device::cuda, .on_log = into(log)});
    CHECK(engine.plan().total_bytes > MiB(11));
    CHECK(engine.plan().total_bytes <= MiB(12));
    CHECK_THAT(log, ContainsSubstring("wait their turn"));
  }
  const Machine machine(with_free(96 + 5));
  const auto engine = Engine::open(folder.path(), cuda);
  CHECK(engine.error().code == ErrorCode::out_of_memory);
  CHECK_THAT(engine.error().message, ContainsSubstring("the memory that is free comes to 5 MiB"));
  CHECK_THAT(engine.error().message, ContainsSubstring("also held by"));
  CHECK(usage().allocations == 0);

  std::string log;
  const Engine other = open(folder.path(), {.device = Device::automatic, .on_log = into(log)});
  CHECK_THAT(other.plan().device, StartsWith("cpu"));
  CHECK_THAT(log, ContainsSubstring("running on the CPU: ") && ContainsSubstring("is free"));
}

TEST_CASE("a budget can be planned for without a card, but not opened", "[emulator]") {
  const ModelFolder folder(roomy);
  const Options options{.memory = MiB(10), .batch_size = 50, .device = Device::cuda};
  Plan with_card;
  {
    const Machine machine({emulator::Card{.capability = GENERATE(75, 90)}});
    with_card = *plan(folder.path(), options);
  }
  const Machine machine(std::vector<emulator::Card>{});
  const Plan without = *plan(folder.path(), options);
  CHECK(without.fits);
  CHECK(without.total_bytes == with_card.total_bytes);
  CHECK(without.batch_size == with_card.batch_size);
  CHECK_THAT(without.device, ContainsSubstring("planned without a card: "));
  CHECK(plan(folder.path(), cuda).error().code == ErrorCode::device);
  CHECK_FALSE(plan(folder.path(), {.memory = MiB(10), .device = Device::cuda, .gpu = 5}));
  CHECK(Engine::open(folder.path(), options).error().code == ErrorCode::device);
}

TEST_CASE("a card that computes wrongly is refused, and automatic leaves it", "[emulator]") {
  const Machine machine;
  const ModelFolder folder;
  emulator::set_defect(GENERATE("_kernel", "cuBLAS"));
  const auto precision = GENERATE(Precision::int8, Precision::f16, Precision::f32);
  CAPTURE(precision);
  const auto engine = Engine::open(folder.path(), {.precision = precision, .device = Device::cuda});
  REQUIRE_FALSE(engine);
  CHECK(engine.error().code == ErrorCode::device);
  CHECK_THAT(engine.error().message, ContainsSubstring("computes wrongly"));

  std::string log;
  const Engine other = open(
      folder.path(), {.precision = precision, .device = Device::automatic, .on_log = into(log)});
  CHECK_THAT(other.plan().device, StartsWith("cpu"));
  CHECK_THAT(log, ContainsSubstring("computes wrongly"));
}

TEST_CASE("heads that are too large for the kernels are refused by name", "[emulator]") {
  const Machine machine;
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 257, .inner_width = 4});
  CHECK_THAT(Engine::open(folder.path(), cuda).error().message, ContainsSubstring("size 257"));
}

TEST_CASE("any CUDA call of open may fail: an error comes back, and nothing leaks", "[emulator]") {
  const ModelFolder folder({.layers = 1, .heads = 1, .width = 4, .positions = 12});
  const auto* call =
      GENERATE("cudaStreamCreateWithFlags", "cudaMemGetInfo", "cudaMalloc", "cudaMallocHost",
               "cudaStreamBeginCapture", "cudaLaunchKernel", "cublasGemmEx",
               "cudaGraphInstantiateWithFlags", "cudaGraphUpload", "cudaEventCreateWithFlags",
               "cudaEventRecord", "cudaEventQuery", "cudaEventElapsedTime", "cudaFuncGetAttributes",
               "cudaMemsetAsync", "cudaMemcpyAsync", "cudaGraphLaunch");
  CAPTURE(call);
  const Machine machine;  // Its end checks for leaks.
  emulator::fail_call(call, cudaErrorInvalidValue);
  const auto engine = Engine::open(folder.path(), cuda);
  REQUIRE_FALSE(engine);
  CHECK(engine.error().code == ErrorCode::device);
  CHECK(Engine::open(folder.path(), cuda));
}

TEST_CASE("step returns on time while the card is busy", "[emulator]") {
  const Machine machine;
  const ModelFolder folder;
  Engine engine = open(folder.path(), cuda);
  REQUIRE(engine.submit(short_text));
  emulator::set_busy(true);
  for (int frame = 0; frame < 5; ++frame) CHECK(engine.step(1ms).empty());
  emulator::set_busy(false);
  CHECK(drain(engine).begin()->second.tokens.size() == 3);
}

TEST_CASE("logits stay on the card unless a request needs them all", "[emulator]") {
  const Machine machine;
  const ModelFolder folder({.layers = 1, .vocabulary = 3000});
  Engine engine = open(folder.path(), cuda);
  const auto bytes_for = [&](auto run) {
    const std::uint64_t before = usage().bytes_to_host;
    run();
    return usage().bytes_to_host - before;
  };
  const std::uint64_t one_row = 3000 * sizeof(float);
  Request request = short_text;
  request.logprobs = 10;
  CHECK(bytes_for([&] { generate(engine, request); }) < one_row);
  CHECK(bytes_for([&] { CHECK(engine.score({.tokens = {1, 2, 3, 4}})); }) < one_row);
  request.top_k = 0;
  CHECK(bytes_for([&] { generate(engine, request); }) >= 3 * one_row);
}

TEST_CASE("an error in mid-run ends the requests that it hit, and no others", "[emulator]") {
  const Machine machine;
  const ModelFolder folder;
  const Options options{.batch_size = 2, .precision = Precision::f32, .device = Device::cuda};
  const Request request{
      .max_tokens = 4, .seed = 1, .ignore_eos = true, .tokens = random_tokens(40, 1)};
  Engine unharmed = open(folder.path(), options);
  const std::vector<Token> expected = generate(unharmed, request).tokens;

  Engine engine = open(folder.path(), options);
  const RequestId hit = *engine.submit(request);
  const RequestId scored = *engine.submit_score({.tokens = random_tokens(9, 2)});
  const RequestId later = *engine.submit(request);
  emulator::fail_call("cudaGraphLaunch", cudaErrorLaunchOutOfResources);
  const Completions completions = drain(engine);
  for (const RequestId id : {hit, scored}) {
    const Error error = completions.at({id, 0}).error.value();
    CHECK(error.code == ErrorCode::device);
    CHECK_THAT(error.message, ContainsSubstring("cuda:0") && ContainsSubstring("again"));
  }
  // It has the same prompt, so it would show pages that were wrongly taken for computed.
  CHECK(completions.at({later, 0}).tokens == expected);
}

TEST_CASE("after a fatal error every request says that CUDA is dead", "[emulator]") {
  const Machine machine;
  const ModelFolder folder;
  Engine engine = open(folder.path(), cuda);
  REQUIRE(engine.submit({.max_tokens = 9, .samples = 2, .ignore_eos = true}));
  emulator::fail_call("cudaGraphLaunch", GENERATE(cudaErrorIllegalAddress, cudaErrorUnknown), 5);

  int tokens = 0;
  int errors = 0;
  std::optional<HeapWatch> watch(std::in_place);
  while (!engine.idle()) {
    for (const Event& event : engine.step()) ++(event.error != nullptr ? errors : tokens);
  }
  watch.reset();
  CHECK(HeapWatch::allocations() == 0);
  CHECK(tokens == 2);
  CHECK(errors == 2);
  CHECK_THAT(engine.score({.text = "a b"}).error().message, ContainsSubstring("process restarts"));
  CHECK_THAT(Engine::open(folder.path(), cuda).error().message, ContainsSubstring("restart"));
}

TEST_CASE("with cuDNN, prompts beside other texts have the reference's logits", "[emulator]") {
  const Machine machine;
  const ModelFolder folder({.heads = 2, .width = 32});
  const Reference reference(folder.path());
  Options options{.batch_size = 3, .precision = Precision::f16, .device = Device::cuda};
  const std::uint64_t without = plan(folder.path(), options)->total_bytes;
  options.cudnn = true;
  Engine engine = open(folder.path(), options);
  CHECK(engine.plan().total_bytes >= without + MiB(8));

  Logits actual;
  Logits expected;
  const auto compare = [&](std::span<const Token> in_view, std::span<float> logits) {
    actual.emplace_back(logits.begin(), logits.end());
    expected.push_back(reference.logits({in_view.begin(), in_view.end()}).back());
  };
  // The last starts from the first's cached pages.
  for (const auto& [length, seed] : {std::pair{40, 1}, {3, 2}, {20, 3}, {70, 1}}) {
    REQUIRE(engine.submit({.max_tokens = 2,
                           .ignore_eos = true,
                           .tokens = random_tokens(length, seed),
                           .on_logits = compare}));
  }
  drain(engine);
  REQUIRE(actual.size() == 8);
  CHECK(relative_error(flat(actual), flat(expected)) < 5e-3);
}

TEST_CASE("a request that overflows leaves nothing behind for the next", "[emulator]") {
  const Machine machine;
  // Only a text that reaches position 20 overflows.
  const ModelFolder folder(
      {.heads = 2, .width = 32, .inner_width = 70, .positions = 32, .edit = [](TinyTensor& tensor) {
         if (tensor.name == "wpe.weight") std::fill_n(&tensor.values[20 * 32], 32, 3e38F);
       }});
  Engine engine =
      open(folder.path(),
           {.precision = Precision::f16, .device = Device::cuda, .cudnn = GENERATE(false, true)});
  for (const int length : {1, 2, 18}) {
    const auto run = [&](int tokens, unsigned seed) {
      return generate(engine,
                      {.max_tokens = 1, .ignore_eos = true, .tokens = random_tokens(tokens, seed)});
    };
    CAPTURE(length);
    CHECK(run(22, length).error);
    CHECK_FALSE(run(length, 99).error);
  }
}

TEST_CASE("automatic takes the CPU if the card fills up after the plan", "[emulator]") {
  const Machine machine;
  const ModelFolder folder;
  emulator::fail_call("cudaMalloc", cudaErrorMemoryAllocation, 2);  // The first is the self-test's.
  std::string log;
  Engine engine = open(folder.path(), {.device = Device::automatic, .on_log = into(log)});
  CHECK_THAT(engine.plan().device, StartsWith("cpu"));
  CHECK_THAT(log, ContainsSubstring("running on the CPU: ") && ContainsSubstring("out of memory"));
  CHECK(generate(engine, short_text).tokens.size() == 3);
}

TEST_CASE("cuDNN that cannot serve is refused with the reason, even by automatic", "[emulator]") {
  const Machine machine({emulator::Card{.capability = 75}});
  const ModelFolder folder({.heads = 2, .width = 32});
  const auto message = [&](Precision precision) {
    return Engine::open(folder.path(),
                        {.precision = precision, .device = Device::automatic, .cudnn = true})
        .error()
        .message;
  };
  CHECK_THAT(message(Precision::f16), ContainsSubstring("sm_80"));
  CHECK_THAT(message(Precision::f32), ContainsSubstring("no fused attention at f32"));
}

}  // namespace
}  // namespace gpt2::test
