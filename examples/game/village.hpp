// The game's state and rules. village.cpp has every call of libgpt2 that they need.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <gpt2/gpt2.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

inline constexpr int frames_per_second = 60;

enum class Role { villager, merchant, guard };

/// What a character asks of the model in one turn.
enum class Deed { speak, pick_action, make_item };

struct Character {
  Deed deed() const;
  const char* topic() const;

  const char* name;
  const char* persona;
  Role role;
  std::uint32_t colour;

  // A saved game needs only these. The turn decides the request and its seed.
  int turn = 0;
  bool talking = false;
  std::vector<gpt2::Token> tokens = {};  ///< Those of this turn so far.
  std::string bubble = {};
  std::string action = {};  ///< The one picked last.
  int frames_to_wait = 0;

  gpt2::RequestId request = 0;
};

class Village {
 public:
  /// The engine has a place for each character but the guard, so his answer must displace someone.
  static constexpr int batch_size = 4;
  using Cast = std::array<Character, batch_size + 1>;

  /// Characters rest for `pause_frames` after each turn.
  static gpt2::Result<Village> open(const char* model, std::uint64_t budget, int pause_frames);

  /// Gives the model this much of the frame. Returns the characters whose turns ended in it.
  std::vector<const Character*> update(std::chrono::microseconds slice);

  /// The player calls the guard, who answers at once.
  void hail_guard();
  void save() { saved_ = cast_; }
  /// False if nothing has been saved.
  bool load();

  const Cast& cast() const { return cast_; }
  const gpt2::Plan& plan() const { return engine_.plan(); }
  /// For each character, since the game began.
  std::span<const int> token_counts() const { return token_counts_; }

 private:
  Village(gpt2::Engine engine, std::shared_ptr<const gpt2::Constraint> item, int pause_frames);

  gpt2::Request request_for(const Character& character) const;
  void begin_turn(Character& character);
  void submit(Character& character);

  gpt2::Engine engine_;
  std::shared_ptr<const gpt2::Constraint> item_schema_;
  int pause_frames_;
  Cast cast_;
  std::optional<Cast> saved_;
  std::array<int, batch_size + 1> token_counts_ = {};
};
