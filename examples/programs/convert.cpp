// Writes a model as one file to ship with an app.
#include "gpt2/convert.hpp"

#include "batch/open_engine.hpp"
#include "flags/model_flags.hpp"
#include "system/disk.hpp"
#include "system/process.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr const char* examples =
    R"(  convert --model gpt2 --output gpt2-int8.safetensors
  convert --model checkpoint/run1 --precision f16 --output novel.safetensors
  generate --model novel.safetensors --prompt "Chapter 1")";

void write(const std::filesystem::path& model, const std::string& output,
           const EngineFlags& flags) {
  gpt2::Options options = flags.options;
  options.tokenizer = path_of(flags.model.tokenizer.value_or(""));
  options.on_log = log_message;
  ProgressBar bar("converting");
  options.on_progress = [&bar](double done) {
    bar.show(done);
    return !interrupted();
  };
  const std::uint64_t bytes = take(gpt2::convert(model, path_of(output), options));
  say(Level::info, "wrote {}: {} at {}, {}", output, flags.model.name, name_of(options.precision),
      size_text(bytes));
}

void convert(Arguments arguments) {
  EngineFlags flags;
  std::optional<std::string> output;

  CommandLine command_line(
      "Writes one file with a model's weights, config and tokenizer. It loads faster than the\n"
      "original, and gives the same results on any machine.",
      examples);
  flags.model.add_to(command_line);
  flags.add_precision_to(command_line);
  command_line.section("Output");
  command_line.add({{"output", &output, "FILE", "Where to write it"}});
  command_line.parse(arguments);
  if (!output) fail(ErrorCode::invalid_input, "give --output FILE; --help has examples");

  const std::filesystem::path model = find_model(flags);
  with_vocabulary(flags, [&](const EngineFlags& completed) { write(model, *output, completed); });
}

}  // namespace
}  // namespace cli

int main(int argc, char** argv) { return cli::run_program(argc, argv, cli::convert); }
