// Turns bytes into token ids, and back. Unlike the other programs, it takes a file byte for byte.
#include <nlohmann/json.hpp>

#include "batch/json.hpp"
#include "files/input.hpp"
#include "files/text_file.hpp"
#include "flags/model_flags.hpp"
#include "flags/setting.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr const char* examples =
    R"(  tokenize --text "Hello world"
  tokenize --decode --text "[15496, 995]"
  tokenize --file book.txt | tokenize --decode --file - | cmp - book.txt)";

std::vector<gpt2::Token> parse_tokens(const std::string& text) {
  std::vector<gpt2::Token> tokens;
  try {
    check_json(text);
    set_from_json({"tokens", &tokens}, text);
  } catch (const Failure& failure) {
    fail(failure.code(), "--decode needs a JSON array of ids, such as [15496, 995]: {}",
         failure.what());
  }
  return tokens;
}

void tokenize(Arguments arguments) {
  std::optional<std::string> text;
  std::optional<std::string> file;
  bool decode = false;
  bool json = true;
  gpt2::EncodeOptions options;
  ModelFlags model;

  CommandLine command_line("Prints a text's token ids as a JSON array. Needs no weights.",
                           examples);
  command_line.section("Input");
  command_line.add({
      {"text", &text, "TEXT", "The text"},
      {"file", &file, "FILE|-", "The text from a file, byte for byte"},
      {"decode", &decode, "", "Read such an array, and write the bytes"},
      {"json", &json, "", "Changes nothing: ids are always JSON"},
  });
  command_line.exclusive({"text", "file"});
  command_line.add(settings_of(options));
  model.add_to(command_line);
  command_line.parse(arguments);
  if (!text && !file) fail(ErrorCode::invalid_input, "give --text or --file; --help has examples");

  if (decode) {
    const std::vector<gpt2::Token> tokens = parse_tokens(file ? read_text(*file) : *text);
    write_output(take(model.open_tokenizer().decode(tokens)));
  } else {
    const std::string bytes = file ? read_whole_file(*file) : *text;
    const std::vector<gpt2::Token> tokens = take(model.open_tokenizer().encode(bytes, options));
    write_json_array(write_output, tokens.size(), [&](std::size_t i) { return Json(tokens[i]); });
    write_output("\n");
  }
}

}  // namespace
}  // namespace cli

int main(int argc, char** argv) { return cli::run_program(argc, argv, cli::tokenize); }
