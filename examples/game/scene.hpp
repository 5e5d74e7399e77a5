// The window. Nothing here calls libgpt2.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "village.hpp"

struct SDL_Renderer;
struct SDL_Window;

enum class Key { none, hail, save, load, quit };

struct Frame {
  double model_ms = 0;
  double work_ms = 0;  ///< The model and the drawing.
};

class Scene {
 public:
  Scene(std::uint64_t budget_bytes, std::uint64_t engine_bytes);
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;
  ~Scene();

  /// Empty if the window opened.
  const std::string& error() const { return error_; }
  Key next_key();
  /// Shows a line for a moment.
  void announce(const char* notice);
  void draw(std::span<const Character> cast, std::span<const Frame> frames);

 private:
  void box(int x, int y, int width, int height, std::uint32_t colour);
  void text(int x, int y, const std::string& line, std::uint32_t colour);
  void draw_village();
  void draw_character(const Character& character, int left, int frame);
  void draw_graphs(std::span<const Frame> frames);

  SDL_Window* window_ = nullptr;
  SDL_Renderer* renderer_ = nullptr;
  std::string error_;
  int budget_mib_;
  int engine_mib_;
  int frames_drawn_ = 0;
  const char* notice_ = "";
  int notice_frames_ = 0;
  std::vector<int> resident_mib_;
};
