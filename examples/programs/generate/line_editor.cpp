// Line editing through libedit.
#include <histedit.h>

#include <algorithm>
#include <array>
#include <climits>
#include <clocale>
#include <cstdio>
#include <cwchar>
#include <new>
#include <utility>

#include "generate/keyboard.hpp"
#include "system/disk.hpp"
#include "system/process.hpp"
#include "system/streams.hpp"
#include "terminal/console.hpp"
#include "terminal/format.hpp"

namespace cli {
namespace {

using namespace std::chrono_literals;

/// libedit takes its encoding from the locale, and a story is UTF-8 whatever the user's locale is.
bool use_utf8_locale() {
  const std::array names = {"C.UTF-8", "en_US.UTF-8", "UTF-8"};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the engine's threads never read the locale.
  const auto works = [](const char* name) { return std::setlocale(LC_CTYPE, name) != nullptr; };
  return std::any_of(names.begin(), names.end(), works);
}

std::string narrow(std::wstring_view text) {
  std::string bytes;
  std::mbstate_t state{};
  for (const wchar_t character : text) {
    std::array<char, MB_LEN_MAX> encoded{};
    const std::size_t size = std::wcrtomb(encoded.data(), character, &state);
    if (size <= encoded.size()) bytes.append(encoded.data(), size);
  }
  return bytes;
}

class Libedit final : public LineEditor {
 public:
  Libedit(const char* prompt, std::FILE* screen)
      : prompt_(prompt),
        screen_(screen),
        history_(history_winit(), history_wend),
        editor_(el_init("gpt2", stdin, screen, stderr), el_end) {
    if (!history_ || !editor_) throw std::bad_alloc();
    HistEventW event;
    history_w(history_.get(), &event, H_SETSIZE, 1000);
    history_w(history_.get(), &event, H_SETUNIQUE, 1);

    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(
        editor, EL_PROMPT, +[](EditLine* from) { return owner_of(from).prompt_.data(); });
    el_wset(editor, EL_HIST, history_w, history_.get());
    el_wset(editor, EL_GETCFN, next_key);
    // libedit leaves these unbound, and would put the ends of their escape sequences in the text.
    for (const auto& [key, action] :
         {std::pair("^I", "ed-insert"), std::pair("^W", "ed-delete-prev-word"),
          std::pair("^R", "em-inc-search-prev"), std::pair("\\e[3~", "ed-delete-next-char"),
          std::pair("\\e[1~", "ed-move-to-beg"), std::pair("\\e[4~", "ed-move-to-end"),
          std::pair("\\e[5~", "ed-prev-history"), std::pair("\\e[6~", "ed-next-history"),
          std::pair("\\e[2~", "ed-redisplay"), std::pair("\\e[1;2D", "ed-prev-char"),
          std::pair("\\e[1;2C", "ed-next-char"), std::pair("\\e[1;3D", "ed-prev-word"),
          std::pair("\\e[1;3C", "em-next-word"), std::pair("\\e[1;5D", "ed-prev-word"),
          std::pair("\\e[1;5C", "em-next-word")}) {
      el_set(editor, EL_BIND, key, action, nullptr);
    }
    el_source(editor, nullptr);
  }

  std::optional<std::string> read() override {
    // A Ctrl-D that was typed ahead can be seen only before the terminal changes mode.
    while (receive(0ms)) {
    }
    el_resize(editor_.get());
    el_set(editor_.get(), EL_PREP_TERM, 1);
    stray_bytes_.clear();
    int size = 0;
    const wchar_t* entered = el_wgets(editor_.get(), &size);
    el_set(editor_.get(), EL_PREP_TERM, 0);
    if (entered == nullptr || size <= 0 || interrupted()) {
      std::fputs("\n", screen_);
      return {};
    }

    std::wstring line(entered, static_cast<std::size_t>(size));
    if (line.ends_with(L'\n')) line.pop_back();
    HistEventW event;
    if (!line.empty()) history_w(history_.get(), &event, H_ENTER, line.c_str());
    // With the stray bytes, the caller refuses the line as it would from any other input.
    return narrow(line) + stray_bytes_;
  }

 private:
  static Libedit& owner_of(EditLine* editor) {
    void* owner = nullptr;
    el_get(editor, EL_CLIENTDATA, &owner);
    return *static_cast<Libedit*>(owner);
  }

  /// No exception may pass through libedit. A terminal that cannot be read has been closed.
  static int next_key(EditLine* editor, wchar_t* key) noexcept {
    try {
      const std::optional<wchar_t> next = owner_of(editor).next_key_or_paste();
      *key = next.value_or(L'\0');
      return next ? 1 : 0;
    } catch (const std::exception&) {
      return 0;
    }
  }

  /// A line break inside a paste goes into the line, as if typed after Ctrl-V.
  std::optional<wchar_t> next_key_or_paste() {
    if (std::exchange(break_is_quoted_, false)) return L'\n';
    const std::optional<wchar_t> key = next_character();
    if (!key || (*key != L'\n' && *key != L'\r')) return key;

    if (unread_.empty()) receive(20ms);
    // A CRLF is one break. libedit has the terminal swap those two bytes.
    if (key == L'\n' && unread_.starts_with('\r')) unread_.erase(0, 1);
    const auto next = static_cast<unsigned char>(unread_.empty() ? '\0' : unread_.front());
    const bool text_follows = next >= ' ' || next == '\t' || next == '\n' || next == '\r';
    if (!text_follows || is_command(unread_)) return key;

    const LineInfoW& line = *el_wline(editor_.get());
    const std::string text = narrow({line.buffer, line.lastchar});
    if (trimmed(text).empty() || is_command(text)) return key;
    break_is_quoted_ = true;
    constexpr wchar_t ctrl_v = 0x16;
    return ctrl_v;
  }

  std::optional<wchar_t> next_character() {
    constexpr auto incomplete = static_cast<std::size_t>(-2);
    while (!interrupted()) {
      wchar_t character = 0;
      std::mbstate_t state{};
      const std::size_t size = std::mbrtowc(&character, unread_.data(), unread_.size(), &state);
      if (unread_.empty() || size == incomplete) {
        if (ended_) break;
        receive(100ms);
        continue;
      }
      const bool valid = size <= unread_.size();
      if (!valid) stray_bytes_ += unread_.front();
      unread_.erase(0, valid && size > 0 ? size : 1);
      return valid ? character : L'\uFFFD';
    }
    return {};
  }

  /// False if no bytes came.
  bool receive(std::chrono::milliseconds patience) {
    const std::optional<std::string> bytes = ended_ ? std::nullopt : input_->read(patience);
    ended_ = !bytes;
    if (bytes) unread_ += *bytes;
    return bytes && !bytes->empty();
  }

  std::string prompt_;
  std::FILE* screen_;
  std::unique_ptr<HistoryW, void (*)(HistoryW*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;

  std::unique_ptr<Reader> input_ = Reader::open("-");
  std::string unread_;
  std::string stray_bytes_;  ///< Those of this line that were not UTF-8.
  bool ended_ = false;
  bool break_is_quoted_ = false;
};

}  // namespace

std::unique_ptr<LineEditor> LineEditor::open(const char* prompt) {
  const bool on_stderr = is_terminal(Stream::error);
  if (!is_terminal(Stream::input) || !(on_stderr || is_terminal(Stream::output))) return nullptr;
  if (!use_utf8_locale()) {
    say(Level::warning, "the arrow keys do not edit a line, as this system has no UTF-8 locale");
    return nullptr;
  }
  return std::make_unique<Libedit>(prompt, on_stderr ? stderr : stdout);
}

}  // namespace cli
