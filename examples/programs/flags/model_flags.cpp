#include "flags/model_flags.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "gpt2/convert.hpp"
#include "system/disk.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

using gpt2::Device;
using gpt2::Precision;

Precision parse_precision(const std::string& text) {
  for (const Precision precision : {Precision::int8, Precision::f16, Precision::f32}) {
    if (lower_case(text) == name_of(precision)) return precision;
  }
  fail(ErrorCode::invalid_input, "must be int8, f16 or f32, not '{}'", text);
}

std::vector<int> parse_cards(std::string_view list, const std::string& text) {
  std::vector<int> cards;
  while (true) {
    const std::string_view word = list.substr(0, list.find(','));
    int card = -1;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), card);
    if (error != std::errc() || end != word.data() + word.size() || word.starts_with('-')) {
      fail(ErrorCode::invalid_input, "must number its cards as in cuda:0 or cuda:2,3, not '{}'",
           text);
    }
    if (std::find(cards.begin(), cards.end(), card) != cards.end()) {
      fail(ErrorCode::invalid_input, "names card {} twice", card);
    }
    cards.push_back(card);
    if (word.size() == list.size()) return cards;
    list.remove_prefix(word.size() + 1);
  }
}

/// "200M", "1.5G", "512MiB" and "4gb" are all in powers of 1024. "80%" is a share of what is free.
MemorySize parse_memory_size(const std::string& text) {
  const std::string_view whole = trimmed(text);
  const std::string digits(whole.substr(0, whole.find_first_not_of("0123456789.")));
  const std::string unit = lower_case(trimmed(whole.substr(digits.size())));
  char* stop = nullptr;
  double size = std::strtod(digits.c_str(), &stop);

  if (*stop == '\0' && size > 0) {
    if (unit == "%" && size <= 100) return {.share_of_free = size / 100};
    for (const std::string prefix : {"", "k", "m", "g", "t"}) {
      const bool matches =
          unit == prefix || unit == prefix + "b" || (!prefix.empty() && unit == prefix + "ib");
      if (matches && size >= 1 && size < 0x1p63) return {.bytes = static_cast<std::uint64_t>(size)};
      size *= 1024;
    }
  }
  fail(ErrorCode::invalid_input,
       "must be a size such as 200M, 1.5G or 512MiB, or up to 100% of what is free, not '{}'",
       text);
}

/// An empty value, as an unset shell variable gives, must not stand for the default.
template <class Target>
CommandLine::Parser store_path(Target& target) {
  return [&target](const std::string& text) {
    if (text.empty()) fail(ErrorCode::invalid_input, "is empty; give a folder or a name");
    target = text;
  };
}

}  // namespace

DeviceChoice parse_device(const std::string& text) {
  const std::string name = lower_case(text);
  if (name == "auto") return {Device::automatic};
  if (name == "cpu") return {Device::cpu};
  if (name == "cuda") return {Device::cuda};
  if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
    return {Device::cuda, parse_cards(std::string_view(name).substr(prefix.size()), text)};
  }
  fail(ErrorCode::invalid_input, "must be auto, cpu, cuda or cuda:N, not '{}'", text);
}

const char* name_of(Precision precision) {
  switch (precision) {
    case Precision::automatic:
    case Precision::int8:
      return "int8";
    case Precision::f16:
      return "f16";
    case Precision::f32:
      break;
  }
  return "f32";
}

void ModelFlags::add_to(CommandLine& command_line) {
  command_line.section("Model");
  command_line.add("model", "NAME|PATH", "A folder, a known name or owner/name (default: gpt2)",
                   store_path(name));
  command_line.add("base", "NAME|PATH", "A LoRA adapter's base, if not the one that it names",
                   store_path(base));
  command_line.add("tokenizer", "PATH", "The tokenizer's folder or file, if not the model's",
                   store_path(tokenizer));
  command_line.add({{"models-dir", &models_dir, "DIR", "Where models are kept and downloaded"}});
}

ModelSearch ModelFlags::search(bool dry_run) const { return {path_of(models_dir), dry_run}; }

std::filesystem::path ModelFlags::find_base(const std::filesystem::path& model, Parts needed,
                                            bool dry_run) const {
  if (base) return search(dry_run).find(*base, needed);
  const std::optional<std::string> named = take(gpt2::adapter_base(model));
  if (!named) return {};
  try {
    return search(dry_run).find(*named, needed);
  } catch (const Failure& failure) {
    fail(failure.code(), "{} is an adapter for '{}'; --base names another base\n  {}", name, *named,
         failure.what());
  }
}

gpt2::Tokenizer ModelFlags::open_tokenizer() const {
  if (tokenizer) return take(gpt2::Tokenizer::open(path_of(*tokenizer)));
  const Parts needed{.vocabulary = true};
  const std::filesystem::path model = search().find(name, needed);
  // An adapter with a vocabulary of its own needs no base, so none is downloaded for it.
  auto own = gpt2::Tokenizer::open(model, base ? find_base(model, needed) : "");
  if (!own && own.error().code == ErrorCode::no_base) {
    own = gpt2::Tokenizer::open(model, find_base(model, needed));
  }
  if (own || own.error().code != ErrorCode::no_vocabulary) return take(std::move(own));
  return take(gpt2::Tokenizer::open(search().find_standard_vocabulary()));
}

void EngineFlags::add_precision_to(CommandLine& command_line) {
  command_line.add("precision", "int8|f16|f32",
                   fmt::format("How weights are held (default: {})", name_of(options.precision)),
                   [this](const std::string& text) {
                     options.precision = parse_precision(text);
                     precision_given = true;
                   });
}

Setting EngineFlags::no_draft() {
  return {"no-draft", Negated{&options.draft}, "", "One token in each pass; the text is the same"};
}

void EngineFlags::add_to(CommandLine& command_line) {
  model.add_to(command_line);
  add_precision_to(command_line);
  command_line.add("device", "auto|cpu|cuda[:N,...]",
                   "Where the model runs; cards share the requests (default: auto)",
                   [this](const std::string& text) {
                     DeviceChoice choice = parse_device(text);
                     options.device = choice.device;
                     cards = std::move(choice.cards);
                   });
  command_line.add("memory", "SIZE", "The budget: 200M, 1.5G, or 80% of what is free",
                   [this](const std::string& text) { memory = parse_memory_size(text); });
  command_line.add({
      {"batch-size", &options.batch_size, "N",
       fmt::format("Most requests in flight (default: all, up to {})", most_by_default), 1},
      {"context", &options.context, "N", "Tokens kept for each request (default: the model's)", 1},
      {"cache-tokens", &options.cache_tokens, "N",
       "Extra room to keep ended texts, for prompts that start alike"},
      {"threads", &options.threads, "N", "CPU threads (default: the cores, up to 8)", 1},
      {"cudnn", &options.cudnn, "", "On a GPU, use cuDNN's attention for prompts"},
      {"dry-run", &dry_run, "", "Print the memory plan without reading weights"},
  });
  command_line.section("Output");
  command_line.add({{"json", &json, "", "Write JSON, a line for each result"}});
}

}  // namespace cli
