#include "generate/writing_loop.hpp"

#include <utility>

#include "generate/keyboard.hpp"
#include "generate/story.hpp"
#include "system/path.hpp"
#include "system/signals.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"
#include "terminal/output.hpp"

namespace cli {
namespace {

constexpr const char* help =
    R"(Type some text, and the model continues it. Enter alone asks for more.
Ctrl-C stops the model, and keeps what it wrote.
  /retry      replace the model's last passage
  /undo       take back the last passage, yours or the model's
  /line       add a line break
  /show       print the whole story
  /save FILE  keep the story in this file; it is saved after every turn
  /quit       leave, as Ctrl-D does
)";

/// A line is typed without the space that joins it to the story.
bool needs_space(std::string_view story, std::string_view typed) {
  if (story.empty() || story.ends_with('\n') || story.ends_with(' ')) return false;
  for (const char* mark : {" ", ".", ",", ";", ":", "!", "?", ")", "]", "”", "’", "…"}) {
    if (typed.starts_with(mark)) return false;
  }
  // Chinese and Japanese, whose first bytes these are, have no spaces.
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

struct Passage {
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
        story_(engine.tokenizer(), {.special_tokens = request_.special_tokens}, file.text()) {}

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

  /// Where the story cannot be saved it is printed, as the last place left for it.
  void leave() {
    if (!save()) {
      write_output(story_.text() + '\n');
      fail(ErrorCode::internal, "the story could not be saved, so it is printed in full");
    }
    if (story_.text().empty()) return;
    const std::string path = file_.path().string();
    say(Level::info, concat("the story is in ", path, "; --story ", path, " goes on with it"));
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
    } else if (line == "/line") {
      story_.add_typed("\n");
      after_edit();
    } else if (line == "/show") {
      write_output(story_.text() + '\n');
    } else if (line == "/help") {
      write_output(help);
    } else {
      fail(ErrorCode::invalid_input, line,
           " is no command; /help lists them, and a space before it makes it text");
    }
  }

  void take_turn(std::string_view typed) {
    // GPT-2 continues badly after a space.
    typed = typed.substr(0, typed.find_last_not_of(" \t") + 1);
    if (!typed.empty()) {
      story_.add_typed(concat(needs_space(story_.text(), typed) ? " " : "", typed));
      save();
    }
    continue_story();
  }

  void continue_story() {
    gpt2::Request request = request_;
    request.tokens = story_.tokens();
    request_.seed = request_.seed.value_or(0) + 1;  // Or a retry would draw the same text.
    write_output(ending_of(story_.text()));

    // A turn that is too short for its first character gets longer, or the story would be stuck.
    constexpr int most_tokens_in_character = 4;
    Passage passage = write_passage(request);
    while (passage.text.empty() && passage.last.finish == gpt2::Finish::length &&
           request.max_tokens > 0 && request.max_tokens < most_tokens_in_character) {
      ++request.max_tokens;
      passage = write_passage(request);
    }
    write_output("\n");
    const auto& [text, tokens, last] = passage;
    story_.add_generated(text, tokens, tokens.empty() ? 0 : last.healed_tokens);
    wrote_nothing_ = text.empty();
    save();
    take_interrupt();  // One that came too late to stop the model must not end the program.
    report(last);
  }

  Passage write_passage(const gpt2::Request& request) {
    const gpt2::RequestId id = take(engine_.submit(request));
    Passage passage;
    while (!passage.last.finish) {
      if (take_interrupt()) engine_.cancel(id);
      for (const gpt2::Event& event : engine_.step(std::chrono::milliseconds(20))) {
        const std::string text = whole_characters(event.text);
        write_output(text);
        passage.text += text;
        if (event.token) passage.tokens.push_back(*event.token);
        passage.last = event;
      }
    }
    return passage;
  }

  static void report(const gpt2::Event& last) {
    if (last.error != nullptr) throw Failure(*last.error);
    say(Level::debug, concat("reused ", last.reused_tokens, " of the ",
                             last.prompt_tokens - last.truncated_tokens, " tokens in view"));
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
      say(Level::error, concat(error.what(), "; /save FILE keeps the story elsewhere"));
      return false;
    }
  }

  gpt2::Engine& engine_;
  gpt2::Request request_;
  StoryFile& file_;
  Story story_;
  bool wrote_nothing_ = false;  ///< In the model's last turn, so a retry has nothing to replace.
};

}  // namespace

void write_together(gpt2::Engine& engine, gpt2::Request request, StoryFile& file) {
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
