// write_model for scripts.
#include <charconv>
#include <exception>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/tiny_model.hpp"

namespace {

using gpt2::test::StoredAs;
using gpt2::test::TinyModel;

constexpr const char* usage = R"(usage: make_model FOLDER [FLAG VALUE]...
Writes a GPT-2 model with random weights, tiny unless the flags say otherwise.

  --layers, --heads, --width, --inner-width, --vocabulary, --positions, --seed  N
  --dtype f32|f16|bf16
  --head tied|untied
  --config KEY=JSON     sets a key of config.json

The shape of GPT-2 1558M:
  make_model xl --layers 48 --heads 25 --width 1600 --vocabulary 50257 --positions 1024
)";

int positive(const std::string& text) {
  int number = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number <= 0) {
    throw std::invalid_argument(text + " is not a positive number");
  }
  return number;
}

void set_flag(TinyModel& model, const std::string& flag, const std::string& value) {
  const std::map<std::string, int*> sizes = {
      {"--layers", &model.layers},         {"--heads", &model.heads},
      {"--width", &model.width},           {"--inner-width", &model.inner_width},
      {"--vocabulary", &model.vocabulary}, {"--positions", &model.positions}};
  const std::map<std::string, StoredAs> dtypes = {
      {"f32", StoredAs::f32}, {"f16", StoredAs::f16}, {"bf16", StoredAs::bf16}};
  const std::size_t equals = value.find('=');

  if (sizes.contains(flag)) {
    *sizes.at(flag) = positive(value);
  } else if (flag == "--seed") {
    model.seed = positive(value);
  } else if (flag == "--dtype" && dtypes.contains(value)) {
    model.stored_as = dtypes.at(value);
  } else if (flag == "--head" && (value == "tied" || value == "untied")) {
    model.untied_head = value == "untied";
  } else if (flag == "--config" && equals != std::string::npos) {
    model.config[value.substr(0, equals)] = value.substr(equals + 1);
  } else {
    throw std::invalid_argument("cannot use " + flag + " " + value + "; see make_model --help");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() % 2 == 0 || arguments[0].starts_with('-')) {
    std::cerr << usage;
    return 2;
  }
  TinyModel model;
  for (std::size_t i = 1; i < arguments.size(); i += 2) {
    set_flag(model, arguments[i], arguments[i + 1]);
  }
  write_model(arguments[0], model);
  return 0;
} catch (const std::exception& exception) {
  std::cerr << "error: " << exception.what() << '\n';
  return 2;
}
