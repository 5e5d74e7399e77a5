#include "generate/writing_loop.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "batch/json.hpp"
#include "batch/open_engine.hpp"
#include "flags/setting.hpp"
#include "generate/keyboard.hpp"
#include "generate/story.hpp"
#include "system/disk.hpp"
#include "system/process.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr const char* help =
    R"(Type some text, and the model continues it. Enter alone asks for more.
Ctrl-C stops the model, and keeps what it wrote.
  /retry           replace the model's last passage
  /undo            take back the last passage, yours or the model's
  /redo            put back what /undo took
  /set NAME VALUE  change a setting, as in /set temperature 0.9
  /line            add a line break
  /show            print the whole story
  /save FILE       keep the story in this file; it is saved after every turn
  /quit            leave, as Ctrl-D does
)";

/// A line is typed without the space that joins it to the story.
bool needs_space(std::string_view story, std::string_view typed) {
  if (story.empty() || story.ends_with('\n') || story.ends_with(' ')) return false;
  for (const char* mark : {" ", ".", ",", ";", ":", "!", "?", ")", "]", "”", "’", "…"}) {
    if (typed.starts_with(mark)) return false;
  }
  // Chinese and Japanese use no spaces. Their characters start with the bytes E3 to E9.
  const auto first = static_cast<unsigned char>(typed.front());
  return first < 0xE3 || first > 0xE9;
}

/// The story's last few words, to show what a passage follows.
std::string ending_of(const std::string& story) {
  constexpr std::size_t bytes = 60;
  if (story.size() <= bytes) return story;
  std::size_t start = story.find_first_of(" \n", story.size() - bytes);
  if (start == std::string::npos) start = story.size() - bytes;
  while ((static_cast<unsigned char>(story[start]) & 0xC0U) == 0x80) ++start;
  return "…" + story.substr(start);
}

/// The engine writes U+FFFD for bytes that make no character, as where a turn ends within one.
std::string whole_characters(std::string_view text) {
  constexpr std::string_view replacement = "\xEF\xBF\xBD";
  std::string whole(text);
  for (std::size_t at = whole.find(replacement); at != std::string::npos;
       at = whole.find(replacement, at)) {
    whole.erase(at, replacement.size());
  }
  return whole;
}

/// The settings that can change between turns.
Settings turn_settings(gpt2::Request& request) {
  Settings settings = settings_of(request);
  std::erase_if(settings, [](const Setting& setting) {
    const std::array fixed = {"samples",  "first-sample", "distinct",
                              "priority", "logprobs",     "no-special"};
    return std::count(fixed.begin(), fixed.end(), setting.name) > 0;
  });
  return settings;
}

/// A value is written as in a line of a batch file, but a text needs no quotes.
std::string value_as_json(const Setting& setting, std::string_view text) {
  if (setting.placeholder.empty() && text == "on") return "true";
  if (setting.placeholder.empty() && text == "off") return "false";
  const bool bare =
      setting.placeholder == "TEXT" && !text.starts_with('[') && !text.starts_with('"');
  return bare || !Json::accept(text) ? json_text(text) : std::string(text);
}

/// What the model has written in one turn.
struct Turn {
  std::string text;
  std::vector<gpt2::Token> tokens;
  gpt2::Event last;
};

class WritingLoop {
 public:
  WritingLoop(gpt2::Engine& engine, gpt2::Request request, StoryFile& file)
      : engine_(engine),
        request_(std::move(request)),
        file_(file),
        story_(engine.tokenizer(), request_.special_tokens, file.text()) {}

  void run() {
    const std::string opening = std::exchange(request_.prompt, {});
    say(Level::info, trimmed(help));
    if (!opening.empty()) {
      take_turn(opening);
    } else if (!story_.text().empty()) {
      show_ending();
    }

    Keyboard keyboard;
    while (const std::optional<std::string> line = keyboard.read()) {
      if (is_command(*line) && trimmed(*line) == "/quit") break;
      try {
        check_text(*line, "the line is left out");
        is_command(*line) ? obey(trimmed(*line)) : take_turn(*line);
      } catch (const Failure& failure) {
        if (failure.code() != ErrorCode::invalid_input) throw;
        say(Level::error, failure.what());
      }
    }
  }

  /// A story that cannot be saved is printed. If the terminal is gone too, it gets a new file.
  void leave() {
    if (!save()) {
      try {
        write_output(story_.text() + '\n');
      } catch (const std::exception&) {
        file_.save_anywhere(story_.text());
        fail(ErrorCode::internal, "the story is in {} instead", file_.path().string());
      }
      fail(ErrorCode::internal, "the story could not be saved, so it is printed in full");
    }
    if (story_.text().empty()) return;
    const std::string path = file_.path().string();
    say(Level::info, "the story is in {}; --story {} goes on with it", path, path);
  }

 private:
  void obey(std::string_view line) {
    const std::string_view command = line.substr(0, line.find(' '));
    if (command == "/save") {
      const bool saved = save(trimmed(line.substr(command.size())));
      if (saved && !file_.path().empty()) say(Level::info, "saved " + file_.path().string());
    } else if (line == "/retry") {
      if (story_.last_author() == Story::Author::model && !wrote_nothing_) story_.undo();
      continue_story();
    } else if (line == "/undo") {
      if (!story_.last_author()) fail(ErrorCode::invalid_input, "there is nothing to undo");
      story_.undo();
      after_edit();
    } else if (line == "/redo") {
      if (!story_.redo()) fail(ErrorCode::invalid_input, "there is nothing to redo");
      after_edit();
    } else if (command == "/set") {
      change_setting(trimmed(line.substr(command.size())));
    } else if (line == "/line") {
      story_.add_typed("\n");
      after_edit();
    } else if (line == "/show") {
      write_output(story_.text() + '\n');
    } else if (line == "/help") {
      write_output(help);
    } else {
      fail(ErrorCode::invalid_input,
           "{} is not a command; /help lists them, and a space before it makes it text", line);
    }
  }

  void change_setting(std::string_view words) {
    std::string name(words.substr(0, words.find(' ')));
    const std::string_view value = trimmed(words.substr(name.size()));
    name.erase(0, name.find_first_not_of('-'));
    std::replace(name.begin(), name.end(), '_', '-');

    gpt2::Request changed = request_;
    const Settings settings = turn_settings(changed);
    const auto setting = std::find_if(settings.begin(), settings.end(),
                                      [&](const Setting& each) { return each.name == name; });
    if (setting == settings.end() || value.empty()) {
      std::string names;
      for (const Setting& each : settings) names += (names.empty() ? "" : ", ") + each.name;
      fail(ErrorCode::invalid_input, "/set takes a name and a value; the names are {}", names);
    }
    try {
      set_from_json(*setting, value_as_json(*setting, value));
    } catch (const Failure& failure) {
      fail(failure.code(), "{} {}", name, failure.what());
    }
    check_settings(engine_, changed);
    request_ = std::move(changed);
    say(Level::info, "{} is {}", name, value);
  }

  void take_turn(std::string_view typed) {
    // GPT-2 continues badly after a space.
    typed = typed.substr(0, typed.find_last_not_of(" \t") + 1);
    if (!typed.empty()) {
      story_.add_typed(fmt::format("{}{}", needs_space(story_.text(), typed) ? " " : "", typed));
      save();
    }
    continue_story();
  }

  void continue_story() {
    gpt2::Request request = request_;
    request.tokens = story_.prompt();
    request_.seed = request_.seed.value_or(0) + 1;  // Otherwise /retry would repeat itself.
    write_output(ending_of(story_.text()));

    Turn turn;
    try {
      write_turn(request, turn);
      // A turn that is too short for its first character gets longer, or the story would be stuck.
      constexpr int most_tokens_in_character = 4;
      while (turn.text.empty() && turn.last.finish == gpt2::Finish::length &&
             request.max_tokens > 0 && request.max_tokens < most_tokens_in_character) {
        ++request.max_tokens;
        write_turn(request, turn);
      }
      write_output("\n");
    } catch (const std::exception&) {
      // Writing to a terminal that has been closed fails, and what it showed must not be lost.
      keep(turn);
      throw;
    }
    keep(turn);
    save();
    take_interrupt();  // One that came too late to stop the model must not end the program.
    report(turn.last);
  }

  void write_turn(const gpt2::Request& request, Turn& turn) {
    turn = {};
    const gpt2::RequestId id = take(engine_.submit(request));
    while (!turn.last.finish) {
      if (take_interrupt()) engine_.cancel(id);
      for (const gpt2::Event& event : engine_.step(std::chrono::milliseconds(20))) {
        const std::string text = whole_characters(event.text);
        turn.text += text;
        if (event.token) turn.tokens.push_back(*event.token);
        turn.last = event;
        write_output(text);
      }
    }
  }

  void keep(const Turn& turn) {
    story_.add_generated(turn.text, turn.tokens, turn.tokens.empty() ? 0 : turn.last.healed_tokens);
    wrote_nothing_ = turn.text.empty();
  }

  static void report(const gpt2::Event& last) {
    if (last.error != nullptr) throw Failure(*last.error);
    say(Level::debug, "reused {} of the {} tokens in view", last.reused_tokens,
        last.prompt_tokens - last.truncated_tokens);
    if (last.truncated_tokens > 0) {
      say_once(Level::info,
               "the story has outgrown the context, so the model no longer sees all of it; "
               "--keep N pins its start");
    }
    if (last.finish == gpt2::Finish::eos) {
      say(Level::info, "the model ends the story here; type on, or /retry");
    }
  }

  void after_edit() {
    wrote_nothing_ = false;
    save();
    show_ending();
  }

  void show_ending() const { write_output(ending_of(story_.text()) + '\n'); }

  bool save(std::string_view path = {}) {
    try {
      path.empty() ? file_.save(story_.text()) : file_.save_as(path_of(path), story_.text());
      return true;
    } catch (const std::runtime_error& error) {
      say(Level::error, "{}; /save FILE keeps the story elsewhere", error.what());
      return false;
    }
  }

  gpt2::Engine& engine_;
  gpt2::Request request_;
  StoryFile& file_;
  Story story_;
  bool wrote_nothing_ = false;  ///< The last turn was empty, so /retry has nothing to replace.
};

}  // namespace

void write_together(gpt2::Engine& engine, gpt2::Request request, StoryFile& file) {
  catch_hangup();
  WritingLoop loop(engine, std::move(request), file);
  try {
    loop.run();
  } catch (const std::exception&) {
    loop.leave();
    throw;
  }
  loop.leave();
  check_interrupt();
}

}  // namespace cli
