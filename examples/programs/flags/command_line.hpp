#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "flags/setting.hpp"
#include "terminal/failure.hpp"

namespace CLI {  // NOLINT(readability-identifier-naming): CLI11's own.
class App;
}

namespace cli {

/// A program's flags and its help. It adds `--help`, `--version`, `--quiet` and `--verbose`.
class CommandLine {
 public:
  /// On failure, its message is meant to follow the flag's name.
  using Parser = std::function<void(const std::string& value)>;

  CommandLine(const std::string& summary, const std::string& examples);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  /// The help lists the flags that follow under this title.
  void section(const std::string& title);

  /// A number's present value is shown as its default, unless the help names one.
  void add(const Settings& settings);
  void add(const std::string& name, const std::string& placeholder, const std::string& help,
           const Parser& parser);

  /// Another spelling of a flag that takes a value.
  void alias(const std::string& name, const std::string& original);

  /// At most one of these may be given, once.
  void exclusive(const std::vector<std::string>& names);

  void parse(Arguments arguments);

 private:
  void check_exclusive() const;

  std::unique_ptr<CLI::App> app_;
  std::string examples_;
  std::map<std::string, Parser> parsers_;
  std::vector<std::vector<std::string>> exclusive_;
};

}  // namespace cli
