#include "scene.hpp"

#include <SDL.h>
#include <SDL_test_font.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace {

constexpr int window_width = 1100;
constexpr int window_height = 440;
constexpr int ground = 290;
constexpr int panel = 320;
constexpr int glyph = FONT_CHARACTER_SIZE;
constexpr std::size_t bubble_columns = 23;
constexpr std::size_t bubble_rows = 10;
constexpr std::size_t graph_frames = 530;
constexpr std::uint32_t ink = 0x22202C, paper = 0xF6F0DC, grey = 0x8C8AA0, gold = 0xF2C14E;
constexpr std::uint32_t teal = 0x4FA3AB;

/// The last rows of a text. The font has only ASCII, so another character becomes a question mark.
std::vector<std::string> wrap(std::string text) {
  std::erase_if(text, [](char byte) { return (byte & 0xC0) == 0x80; });
  std::ranges::replace_if(
      text, [](char byte) { return (byte & 0x80) != 0; }, '?');
  std::vector<std::string> rows(1);
  std::istringstream words(text);
  for (std::string word; words.width(bubble_columns), words >> word;) {
    if (rows.back().size() + word.size() > bubble_columns) rows.emplace_back();
    rows.back() += word + ' ';
  }
  if (rows.size() > bubble_rows) rows.erase(rows.begin(), rows.end() - bubble_rows);
  return rows;
}

std::string heading(const Character& character) {
  if (character.deed() == Deed::make_item) return "For sale:";
  if (character.deed() == Deed::pick_action) return "I think I will...";
  return std::string("On ") + character.topic() + ':';
}

/// The memory of the whole process. Only Linux reports it here, and other systems give 0.
int resident_mib() {
  std::ifstream status("/proc/self/status");
  int kib = 0;
  for (std::string word; status >> word && !(word == "VmRSS:" && status >> kib);) {
  }
  return kib / 1024;
}

}  // namespace

Scene::Scene(std::uint64_t budget_bytes, std::uint64_t engine_bytes)
    : budget_mib_(int(budget_bytes >> 20)), engine_mib_(int(engine_bytes >> 20)) {
  SDL_SetMainReady();
  if (SDL_Init(SDL_INIT_VIDEO) != 0 ||
      SDL_CreateWindowAndRenderer(window_width, window_height, SDL_WINDOW_RESIZABLE, &window_,
                                  &renderer_) != 0) {
    error_ = std::string("cannot open a window: ") + SDL_GetError() + "; try --headless 10";
    return;
  }
  SDL_SetWindowTitle(window_, "libgpt2: the village");
  SDL_RenderSetLogicalSize(renderer_, window_width, window_height);
}

Scene::~Scene() {
  SDLTest_CleanupTextDrawing();
  if (renderer_ != nullptr) SDL_DestroyRenderer(renderer_);
  if (window_ != nullptr) SDL_DestroyWindow(window_);
  SDL_Quit();
}

Key Scene::next_key() {
  for (SDL_Event event; SDL_PollEvent(&event) != 0;) {
    if (event.type == SDL_QUIT) return Key::quit;
    if (event.type != SDL_KEYDOWN || event.key.repeat != 0) continue;
    if (event.key.keysym.sym == SDLK_SPACE) return Key::hail;
    if (event.key.keysym.sym == SDLK_s) return Key::save;
    if (event.key.keysym.sym == SDLK_l) return Key::load;
    if (event.key.keysym.sym == SDLK_ESCAPE) return Key::quit;
  }
  return Key::none;
}

void Scene::announce(const char* notice) {
  notice_ = notice;
  notice_frames_ = 2 * frames_per_second;
}

void Scene::draw(std::span<const Character> cast, std::span<const Frame> frames) {
  SDL_SetRenderDrawColor(renderer_, 0x2B, 0x2D, 0x52, SDL_ALPHA_OPAQUE);
  SDL_RenderClear(renderer_);
  draw_village();
  for (int i = 0; i < std::ssize(cast); ++i) {
    draw_character(cast[i], 10 + i * window_width / int(cast.size()), int(frames.size()));
  }
  text(10, 10, "SPACE hails the guard    S saves    L loads    ESC quits", paper);
  if (notice_frames_ > 0) {
    --notice_frames_;
    text(window_width - 210, 10, notice_, gold);
  }
  draw_graphs(frames.last(std::min(frames.size(), graph_frames)));
  SDL_RenderPresent(renderer_);
}

void Scene::box(int x, int y, int width, int height, std::uint32_t colour) {
  const SDL_Rect rectangle = {x, y, width, height};
  SDL_SetRenderDrawColor(renderer_, colour >> 16, colour >> 8, colour, SDL_ALPHA_OPAQUE);
  SDL_RenderFillRect(renderer_, &rectangle);
}

void Scene::text(int x, int y, const std::string& line, std::uint32_t colour) {
  SDL_SetRenderDrawColor(renderer_, colour >> 16, colour >> 8, colour, SDL_ALPHA_OPAQUE);
  SDLTest_DrawString(renderer_, x, y, line.c_str());
}

void Scene::draw_village() {
  for (int star = 0; star < 60; ++star) {
    box(star * star * 37 % window_width, star * 53 % 190, 2, 2, grey);
  }
  for (int house = 0; house < 9; ++house) {
    const int left = house * 110 - 40, top = ground - 50 - house * 17 % 40;
    box(left, top, 80, ground - top, 0x1E1F3A);
    for (int tier = 1; tier <= 5; ++tier) {
      box(left - 14 + 9 * tier, top - 6 * tier, 108 - 18 * tier, 6, 0x191A30);
    }
    if (house % 2 == 0) box(left + 34, top + 14, 12, 14, gold);
  }
  box(0, ground, window_width, panel - ground, 0x2F4A38);
}

void Scene::draw_character(const Character& character, int left, int frame) {
  const int middle = left + 100;
  const bool mouth_open = character.talking && frame / 8 % 2 == 0;
  box(middle - 12, ground - 14, 9, 14, ink);
  box(middle + 3, ground - 14, 9, 14, ink);
  box(middle - 18, ground - 48, 36, 34, character.colour);
  box(middle - 14, ground - 74, 28, 26, 0xE8B88A);
  box(middle - 18, ground - 82, 36, 10, character.colour);
  box(middle - 8, ground - 67, 4, 4, ink);
  box(middle + 4, ground - 67, 4, 4, ink);
  box(middle - 4, ground - 57, 8, mouth_open ? 6 : 2, ink);
  std::string name = character.name;
  if (character.role == Role::merchant) name += " the merchant";
  if (character.role == Role::guard) name += " the guard";
  if (!character.action.empty()) name += " chose to" + character.action;
  text(middle - glyph * int(name.size()) / 2, ground + 11, name, paper);

  if (!character.talking && character.bubble.empty()) return;
  const std::vector<std::string> rows = wrap(character.bubble);
  const int bottom = ground - 104, top = bottom - 32 - 13 * int(rows.size());
  box(left, top, 200, bottom - top, paper);
  for (int i = 0; i < 4; ++i) box(middle, bottom + 4 * i, 16 - 4 * i, 4, paper);
  text(left + 8, top + 8, heading(character), character.colour);
  for (int i = 0; i < std::ssize(rows); ++i) text(left + 8, top + 26 + 13 * i, rows[i], ink);
}

void Scene::draw_graphs(std::span<const Frame> frames) {
  constexpr int floor = window_height - 10, height = 84, times = 10, memory = 560;
  constexpr double frame_ms = 1000.0 / frames_per_second;
  const auto bar = [&](int x, double share, std::uint32_t colour) {
    const int size = int(height * std::min(share, 1.0));
    box(x, floor - size, 1, size, colour);
  };
  box(0, panel, window_width, window_height - panel, ink);

  for (int i = 0; i < std::ssize(frames); ++i) {
    bar(times + i, frames[i].work_ms / frame_ms, grey);
    bar(times + i, frames[i].model_ms / frame_ms, gold);
  }
  box(times, floor - height, graph_frames, 1, paper);
  text(times, panel + 10, "model", gold);
  text(times + 6 * glyph, panel + 10, "and drawing, of a 16.7 ms frame", paper);

  // Reading the figure takes time too, so it is read once in ten frames.
  const bool fresh = resident_mib_.empty() || ++frames_drawn_ % 10 == 0;
  resident_mib_.push_back(fresh ? resident_mib() : resident_mib_.back());
  if (resident_mib_.size() > graph_frames) resident_mib_.erase(resident_mib_.begin());
  const double scale = std::max(budget_mib_, std::ranges::max(resident_mib_));
  for (int i = 0; i < std::ssize(resident_mib_); ++i) {
    bar(memory + i, resident_mib_[i] / scale, grey);
    bar(memory + i, engine_mib_ / scale, teal);
  }
  box(memory, floor - int(height * budget_mib_ / scale), graph_frames, 1, paper);
  const int now = resident_mib_.back();
  const std::string engine = "engine " + std::to_string(engine_mib_);
  text(memory, panel + 10, engine, teal);
  text(memory + glyph * int(engine.size()), panel + 10,
       " of " + std::to_string(budget_mib_) + " MiB" +
           (now > 0 ? "; whole process " + std::to_string(now) : ""),
       paper);
}
