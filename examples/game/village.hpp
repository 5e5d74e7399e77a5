// The game's state.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "gpt2/request.hpp"

struct Character {
  const char* name;
  const char* persona;
  std::uint32_t colour;

  gpt2::RequestId request = 0;  ///< 0 while silent.
  int next_line_frame = 0;
  int lines = 0;
  int tokens = 0;
  const char* topic = "";
  std::string bubble = {};
};

/// GPT-2 takes no instructions. It goes on with a story, so each persona is the start of one.
inline std::array<Character, 4> villagers() {
  return {{
      {"Mara the smith",
       "Mara the blacksmith put down her hammer. She trusted iron, fire and hard work.\n\n"
       "\"A good sword is forged twice,\" Mara said. \"Once in the fire and once in battle.\"",
       0xC8553D},
      {"Captain Finn",
       "Captain Finn had sailed the seas for forty years, and he loved to boast of it.\n\n"
       "\"I've seen waves taller than that tower, lad,\" Finn said. \"My ship sailed through.\"",
       0x3D7EC8},
      {"Ysolde the witch",
       "Ysolde the witch stirred her cauldron. She spoke only of omens, spirits and curses.\n\n"
       "\"The moon is red tonight,\" Ysolde whispered. \"The dead will walk before dawn.\"",
       0x8E5BC8},
      {"Bram the merchant",
       "Bram the merchant counted his coins. He would sell anything, if the price was right.\n\n"
       "\"For you, my friend, only ten gold pieces,\" Bram said. \"You won't find it cheaper.\"",
       0x4FA65B},
  }};
}

inline constexpr std::array topics = {"the dragon", "the old mine", "the king", "the storm",
                                      "the forest"};

inline constexpr int frames_per_second = 60;

struct Frame {
  double step_ms = 0;
  double work_ms = 0;  ///< The step and the drawing.
};
