#include "flags/model_flags.hpp"

#include <algorithm>
#include <charconv>

#include "hub/find_model.hpp"
#include "system/path.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

using gpt2::Device;
using gpt2::Precision;

Precision parse_precision(const std::string& text) {
  for (const Precision precision : {Precision::int8, Precision::f16, Precision::f32}) {
    if (lower_case(text) == name_of(precision)) return precision;
  }
  fail(ErrorCode::invalid_input, "must be int8, f16 or f32, not '", text, "'");
}

std::vector<int> parse_cards(std::string_view list, const std::string& text) {
  std::vector<int> cards;
  while (true) {
    const std::string_view word = list.substr(0, list.find(','));
    int card = -1;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), card);
    if (error != std::errc() || end != word.data() + word.size() || word.starts_with('-')) {
      fail(ErrorCode::invalid_input, "must number its cards as in cuda:0 or cuda:2,3, not '", text,
           "'");
    }
    if (std::find(cards.begin(), cards.end(), card) != cards.end()) {
      fail(ErrorCode::invalid_input, "names card ", card, " twice");
    }
    cards.push_back(card);
    if (word.size() == list.size()) return cards;
    list.remove_prefix(word.size() + 1);
  }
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
  fail(ErrorCode::invalid_input, "must be auto, cpu, cuda or cuda:N, not '", text, "'");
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
  command_line.add({
      {"model", &name, "NAME|PATH", "A folder, a known name or owner/name"},
      {"models-dir", &models_dir, "DIR", "Where models are kept and downloaded"},
      {"tokenizer", &tokenizer, "DIR", "Where the vocabulary is, if not with the model"},
  });
}

gpt2::Tokenizer ModelFlags::open_tokenizer() const {
  if (tokenizer) return take(gpt2::Tokenizer::open(path_of(*tokenizer)));
  auto own = gpt2::Tokenizer::open(find_model(name, path_of(models_dir), {.vocabulary = true}));
  if (own || own.error().code != ErrorCode::no_vocabulary) return take(std::move(own));
  return take(gpt2::Tokenizer::open(find_standard_vocabulary(path_of(models_dir))));
}

void EngineFlags::add_precision_to(CommandLine& command_line) {
  command_line.add("precision", "int8|f16|f32",
                   concat("How weights are held (default: ", name_of(options.precision), ')'),
                   [this](const std::string& text) {
                     options.precision = parse_precision(text);
                     precision_given = true;
                   });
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
       concat("Most requests in flight (default: all, up to ", most_by_default, ')'), 1},
      {"context", &options.context, "N", "Tokens kept for each request (default: the model's)", 1},
      {"threads", &options.threads, "N", "CPU threads (default: the cores, up to 8)", 1},
      {"cudnn", &options.cudnn, "", "On a GPU, use cuDNN's attention for prompts"},
      {"dry-run", &dry_run, "", "Print the memory plan without reading weights"},
  });
  command_line.section("Output");
  command_line.add({{"json", &json, "", "Write JSON, a line for each result"}});
}

}  // namespace cli
