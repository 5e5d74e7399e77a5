#include "flags/command_line.hpp"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "gpt2/version.hpp"
#include "system/disk.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

std::string help_with_default(const Setting& setting) {
  const auto with = [&](auto value) {
    return fmt::format("{} (default: {})", setting.help, value);
  };
  if (setting.help.find("default") != std::string::npos) return setting.help;
  if (const auto* whole = std::get_if<int*>(&setting.target)) return with(**whole);
  if (const auto* number = std::get_if<float*>(&setting.target)) return with(**number);
  if (const auto* text = std::get_if<std::string*>(&setting.target)) return with(**text);
  return setting.help;
}

}  // namespace

CommandLine::CommandLine(const std::string& summary, const std::string& examples)
    : app_(std::make_unique<CLI::App>(summary)), examples_(examples) {
  app_->set_version_flag("--version", fmt::format("libgpt2 {}", gpt2::version),
                         "Print the version");
  app_->add_flag_callback(
      "--quiet", [] { set_least_level(Level::error); }, "Write only errors to stderr");
  app_->add_flag_callback(
      "--verbose", [] { set_least_level(Level::debug); }, "Write every notice to stderr");
  exclusive({"quiet", "verbose"});
}

CommandLine::~CommandLine() = default;

void CommandLine::section(const std::string& title) { app_->option_defaults()->group(title); }

void CommandLine::add(const Settings& settings) {
  for (const Setting& setting : settings) {
    if (setting.placeholder.empty()) {
      app_->add_flag_callback(
          "--" + setting.name, [setting] { set_from_text(setting, ""); }, setting.help);
    } else {
      add(setting.name, setting.placeholder, help_with_default(setting),
          [setting](const std::string& value) { set_from_text(setting, value); });
    }
  }
}

void CommandLine::add(const std::string& name, const std::string& placeholder,
                      const std::string& help, const Parser& parser) {
  parsers_[name] = parser;
  // `each` gets a value as typed. CLI11's own conversions read 010 as 8, and [a,b] as a list.
  app_->add_option("--" + name)
      ->description(help)
      ->type_name(placeholder)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each([name, parser](const std::string& value) {
        try {
          parser(value);
        } catch (const Failure& failure) {
          fail(failure.code(), "--{} {}", name, failure.what());
        }
      });
}

void CommandLine::alias(const std::string& name, const std::string& original) {
  add(name, app_->get_option("--" + original)->get_type_name(), "The same as --" + original,
      parsers_.at(original));
}

void CommandLine::exclusive(const std::vector<std::string>& names) { exclusive_.push_back(names); }

// CLI11's own `excludes` would clutter the help.
void CommandLine::check_exclusive() const {
  for (const std::vector<std::string>& names : exclusive_) {
    std::size_t given = 0;
    std::string list;
    for (const std::string& name : names) {
      given += app_->count("--" + name);
      list += (list.empty() ? "--" : ", --") + name;
    }
    if (given > 1) fail(ErrorCode::invalid_input, "give only one of {}, and only once", list);
  }
}

void CommandLine::parse(Arguments arguments) {
  app_->name(path_of(arguments.front()).filename().string());
  try {
    app_->parse(static_cast<int>(arguments.size()), arguments.data());
    check_exclusive();
    return;
  } catch (const CLI::CallForHelp&) {
    // The examples are not CLI11's footer, because its newer releases would wrap their lines.
    const std::string flags = app_->help();
    write_output(fmt::format("{}\n\nExamples:\n{}\n",
                             flags.substr(0, flags.find_last_not_of('\n') + 1), examples_));
  } catch (const CLI::CallForVersion& version) {
    write_output(fmt::format("{}\n", version.what()));
  } catch (const CLI::ParseError& error) {
    fail(ErrorCode::invalid_input, "{}; --help lists the flags", error.what());
  }
  throw NothingLeftToDo();
}

}  // namespace cli
