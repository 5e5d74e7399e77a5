#include <algorithm>
#include <limits>
#include <random>

#include "formats/checkpoint.hpp"
#include "formats/encodings/pattern.hpp"
#include "formats/files/files.hpp"
#include "formats/fixture.hpp"
#include "support/engines.hpp"
#include "support/heap.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;

/// One of peft's fixtures, with the path of its base in place of a name on a hub.
class AdapterCopy : public FixtureCopy {
 public:
  explicit AdapterCopy(const std::string& name) : FixtureCopy("peft/" + name) {
    set("someone/tiny-gpt2", fixture("safetensors_f16").generic_string());
  }

  void set(std::string_view from, std::string_view to) const {
    replace_in(*this / "adapter_config.json", from, to);
  }
};

std::vector<float> logits_with(const fs::path& model, const Options& options) {
  Engine engine = open(model, options);
  return flat(logits_of(engine, fixture_tokens));
}

TinyTensor random_factor(const std::string& name, int rows, int columns) {
  std::mt19937 random(rows * columns);
  TinyTensor factor{name, {rows, columns}, std::vector<float>(std::size_t(rows) * columns)};
  for (float& value : factor.values) value = float(int(random() % 2001) - 1000) / 4000;
  return factor;
}

void write_adapter(const fs::path& folder, const std::string& settings,
                   const std::vector<TinyTensor>& tensors) {
  const ModelFolder made(
      {.edit = [](TinyTensor& of_base) { of_base.name.clear(); }, .extra_tensors = tensors});
  write_file(folder / "adapter_model.safetensors", read_file(made.path() / "model.safetensors"));
  write_file(folder / "adapter_config.json", R"({"peft_type":"LORA",)" + settings + '}');
}

TEST_CASE("an adapter gives peft's logits, and so does its converted file") {
  const AdapterCopy adapter(GENERATE("plain", "patterns", "embeddings", "resized", "unmerged"));
  check_logits(adapter.path(), adapter / "logits.txt");
  CHECK_THAT(notices_of(adapter.path()), says("merging the LoRA adapter"));
  CHECK(*Tokenizer::open(adapter.path())->encode("cab") == std::vector<Token>{2, 0, 1});

  const Precision precision = GENERATE(Precision::int8, Precision::f32);
  const TempDir folder;
  REQUIRE(convert(adapter.path(), folder.path() / "one", {.precision = precision}));
  CHECK(logits_of(folder.path() / "one", precision) == logits_of(adapter.path(), precision));
}

TEST_CASE("an adapter beside its base is merged, unless the base's own file is named") {
  const FixtureCopy model("peft/plain");
  fs::copy(fixture("safetensors_f16"), model.path(),
           fs::copy_options::skip_existing | fs::copy_options::recursive);
  for (const char* file : {"", "config.json", "adapter_config.json", "adapter_model.safetensors"}) {
    check_logits(model / file, model / "logits.txt");
  }
  CHECK(*adapter_base(model.path()) == std::nullopt);
  check_logits(model / "model.safetensors", fixture("safetensors_f16/logits.txt"));
  CHECK_THAT(notices_of(model / "model.safetensors"), says("to apply the adapter"));

  const auto on_another = Engine::open(fixture("peft/plain"), {.base = model.path()});
  CHECK_THAT(on_another.error().message, says("an adapter of its own"));

  const std::string lost = GENERATE("adapter_config.json", "adapter_model.safetensors");
  fs::remove(model / lost);
  CHECK_THAT(refusal_of(model.path()), says(lost));
}

TEST_CASE("an adapter whose base is not a local folder tells its name, and opens with `base`") {
  const fs::path adapter = fixture("peft/plain");
  const Error error = Engine::open(adapter).error();
  CHECK(error.code == ErrorCode::no_base);
  CHECK_THAT(error.message, says("someone/tiny-gpt2") && says("set `base`"));
  CHECK(*adapter_base(adapter) == "someone/tiny-gpt2");
  CHECK(*adapter_base(fixture("torch_zip")) == std::nullopt);

  const Options options{.precision = Precision::f32, .base = fixture("safetensors_f16")};
  CHECK(logits_with(adapter, options) == logits_of(AdapterCopy("plain").path()));
  CHECK(Engine::open(fixture("torch_zip"), options).error().code == ErrorCode::invalid_input);

  const FixtureCopy pinned("peft/plain");
  replace_in(pinned / "adapter_config.json", R"("revision": null)", R"("revision": "v2")");
  CHECK_THAT(adapter_base(pinned.path()).error().message, says("at revision v2"));
}

TEST_CASE("weights without a config beside an adapter, as trl leaves them, are not its base") {
  const AdapterCopy adapter("plain");
  fs::copy(fixture("odd/int8.pt"), adapter / "pytorch_model.bin");
  check_logits(adapter.path(), adapter / "logits.txt");
}

TEST_CASE("an adapter is refused on a base of other sizes, or one at int8") {
  const ModelFolder other;
  const auto refusal = [](const fs::path& base) {
    return Engine::open(fixture("peft/plain"), {.base = base}).error().message;
  };
  CHECK_THAT(refusal(other.path()), says("lora_A.weight has the shape [2, 12], not [2, 39]"));
  REQUIRE(convert(fixture("safetensors_f16"), other.path() / "int8"));
  CHECK_THAT(refusal(other.path() / "int8"), says("at int8"));
}

TEST_CASE("a conversion does not put its result where the adapter would take it for its base") {
  const AdapterCopy adapter("plain");
  CHECK_FALSE(convert(adapter.path(), adapter / "model.safetensors"));
}

TEST_CASE("an adapter's setting that plain LoRA lacks, or that its tensors belie, is refused") {
  struct Change {
    const char* from;
    const char* to;
    const char* named;
  };
  const Change change = GENERATE(
      Change{"\"LORA\"", "\"IA3\"", "IA3"},
      Change{"\"LORA\"", "\"PREFIX_TUNING\"", "PREFIX_TUNING"},
      Change{"\"use_dora\": false", "\"use_dora\": true", "use_dora"},
      Change{"\"init_lora_weights\": true", R"("init_lora_weights": "pissa")", "pissa"},
      Change{"\"layer_replication\": null", "\"layer_replication\": [[0,2]]", "layer_replication"},
      Change{"\"r\": 2", R"("r": 2, "next_years_variant": 1)", "next_years_variant"},
      Change{"\"r\": 2", "\"r\": 4", "not [4, 12]"},
      Change{"\"c_attn\"", R"("c_attn", "c_fc")", "no tensor h.0.mlp.c_fc.lora_A"},
      Change{"\"c_attn\"", "\"q_proj\"", "target_modules"},
      Change{"\"layers_to_transform\": null", "\"layers_to_transform\": 0", "h.1.attn.c_attn"},
      Change{"\"exclude_modules\": null", R"("exclude_modules": ".*0.*")", "h.0.attn.c_attn"},
      Change{"\"modules_to_save\": null", R"("modules_to_save": ["ln_f"])", "ln_f.weight"},
      Change{"\"lora_bias\": false", "\"lora_bias\": true", "lora_B.bias"},
      Change{"\"rank_pattern\": {}", R"("rank_pattern": {"(?i)C_ATTN": 2})", "rank_pattern"});
  const AdapterCopy adapter("plain");
  adapter.set(change.from, change.to);
  CHECK_THAT(refusal_of(adapter.path()), says(change.named));
}

TEST_CASE("LoRA's factors in a state dict are merged if their scale is recorded, and else named") {
  check_logits(fixture("nanogpt_lora"), fixture("nanogpt_lora/logits.txt"));
  const FixtureCopy model("peft/unmerged");
  fs::remove(model / "adapter_config.json");
  CHECK_THAT(refusal_of(model.path()), says("c_attn.lora_A.default.weight") && says("lora_alpha"));
}

TEST_CASE("an adapter's values are checked, but a lora_B of zeros is an untrained adapter") {
  const ModelFolder model({.layers = 1});
  const std::vector<float> unadapted = logits_of(model.path());
  TinyTensor a = random_factor("h.0.attn.c_attn.lora_A.weight", 8, 39);
  TinyTensor b = random_factor("h.0.attn.c_attn.lora_B.weight", 117, 8);
  const auto write = [&] { write_adapter(model.path(), R"("r":8)", {a, b}); };

  std::fill(b.values.begin() + 301, b.values.end(), 0.F);
  write();
  CHECK_THAT(refusal_of(model.path()), says("lora_B.weight ends in 635 zeros"));
  std::ranges::fill(b.values, 0.F);
  write();
  CHECK(logits_of(model.path()) == unadapted);
  a.values[5] = std::numeric_limits<float>::quiet_NaN();
  write();
  CHECK_THAT(refusal_of(model.path()), says("lora_A.weight") && says("NaN"));
}

TEST_CASE("a merge has one order of sums, whatever the threads, precision and size") {
  constexpr int rank = 5;
  constexpr float scale = 7.F / rank;
  // The head has more rows than the merger takes at once.
  TinyModel model{.layers = 1, .vocabulary = 4200, .untied_head = true};
  std::vector<TinyTensor> factors;
  const auto merge = [&](TinyTensor& tensor) {
    const bool is_head = tensor.name == "lm_head.weight";
    if (!is_head && (tensor.shape.size() != 2 || !tensor.name.starts_with("h."))) return;
    const std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
    const int inputs = tensor.shape[is_head ? 1 : 0];
    const int outputs = tensor.shape[is_head ? 0 : 1];
    const TinyTensor a = random_factor(module + ".lora_A.weight", rank, inputs);
    const TinyTensor b = random_factor(module + ".lora_B.weight", outputs, rank);
    for (int in = 0; in < inputs; ++in) {
      for (int out = 0; out < outputs; ++out) {
        float sum = 0;
        for (int k = 0; k < rank; ++k) sum += a.values[k * inputs + in] * b.values[out * rank + k];
        tensor.values[is_head ? out * inputs + in : in * outputs + out] += scale * sum;
      }
    }
    factors.insert(factors.end(), {a, b});
  };
  const ModelFolder adapted(model);
  model.edit = merge;
  const ModelFolder merged(model);
  write_adapter(adapted.path(), R"x("r":5,"lora_alpha":7,"target_modules":".*(c_\\w+|head)")x",
                factors);

  for (const auto& [precision, threads] : {std::pair(Precision::f32, 1), {Precision::int8, 3}}) {
    CHECK(logits_with(adapted.path(), {.threads = threads, .precision = precision}) ==
          logits_of(merged.path(), precision));
  }
}

TEST_CASE("a merge holds what it counts, which is far less than the matrix") {
  const TinyModel sizes{.layers = 1, .heads = 1, .width = 64, .inner_width = 2048};
  const ModelFolder model(sizes);
  const std::uint64_t alone = formats::Checkpoint(locate(model.path()), {}).memory_bytes();
  write_adapter(model.path(), R"("r":2,"target_modules":["c_fc"])",
                {random_factor("h.0.mlp.c_fc.lora_A.weight", 2, 64),
                 random_factor("h.0.mlp.c_fc.lora_B.weight", 2048, 2)});
  const formats::Checkpoint checkpoint(locate(model.path()), {});
  const std::uint64_t counted = checkpoint.memory_bytes() - alone;
  CHECK(counted < 64 * 2048 * sizeof(float) / 4);

  std::vector<float> row(2048);
  const HeapWatch watch;
  for (int i = 0; i < 64; ++i) {
    checkpoint.weights.layers[0].c_fc.matrix.weight.read(i, 0, row, Precision::f32);
  }
  CHECK(HeapWatch::peak_bytes() > 0);
  CHECK(static_cast<std::uint64_t>(HeapWatch::peak_bytes()) <= counted);
}

TEST_CASE("a pattern matches what Python's re.fullmatch does, and no pattern takes long") {
  const auto matches = [](std::string_view pattern) {
    return formats::full_match(pattern, "transformer.h.11.attn.c_attn");
  };
  for (const char* pattern :
       {".*", R"(^transformer\.h\.\d{1,2}\.(?:attn|mlp)\.c_[a-z]+$)", "(?!.*mlp).*?c_attn",
        R"([^.]+\.h\.1{2}\D*)", "x|(?=t).{28}", R"((\w+\.?){,5})", "[]t-].*"}) {
    CAPTURE(pattern);
    CHECK(matches(pattern) == true);
  }
  for (const char* pattern : {"", "c_attn", R"(.*\.\d\..*)", "(?!.*attn).*", ".{29,}", ".*$."}) {
    CAPTURE(pattern);
    CHECK(matches(pattern) == false);
  }
  for (const char* pattern : {"(", ")", "[a", "*", "a**", "(?<=a)b", R"((a)\1)", "a{2,1}", "\\"}) {
    CAPTURE(pattern);
    CHECK(matches(pattern) == std::nullopt);
  }
  CHECK(matches("((((((((.*)*)*)*)*)*)*)*)*x") == false);
  CHECK(matches(std::string(30'000, '(')) == std::nullopt);
}

}  // namespace
}  // namespace gpt2::test
