#include "village.hpp"

#include <algorithm>
#include <gpt2/grammar.hpp>

namespace {

/// GPT-2 takes no instructions. It goes on with a story, so each persona is the start of one.
Village::Cast new_cast() {
  return {{
      {.name = "Mara",
       .persona =
           "Mara the blacksmith put down her hammer. She trusted iron, fire and hard work.\n\n"
           "\"A good sword is forged twice,\" Mara said. \"Once in the fire and once in battle.\"",
       .role = Role::villager,
       .colour = 0xC8553D},
      {.name = "Finn",
       .persona =
           "Captain Finn had sailed the seas for forty years, and he loved to boast of it.\n\n"
           "\"I've seen waves taller than that tower, lad,\" Finn said. \"My ship sailed "
           "through.\"",
       .role = Role::villager,
       .colour = 0x3D7EC8,
       .turn = 3},
      {.name = "Ysolde",
       .persona =
           "Ysolde the witch stirred her cauldron. She spoke only of omens, spirits and curses.\n\n"
           "\"The moon is red tonight,\" Ysolde whispered. \"The dead will walk before dawn.\"",
       .role = Role::villager,
       .colour = 0x8E5BC8,
       .turn = 6,
       .frames_to_wait = frames_per_second},
      {.name = "Bram",
       .persona = "Bram the merchant counted his coins. This was the stock of his shop:\n\n"
                  R"({"name": "Iron Dagger", "kind": "weapon", "price": 12})"
                  "\n"
                  R"({"name": "Healing Draught", "kind": "potion", "price": 30})"
                  "\n"
                  R"({"name": "Oak Shield", "kind": "armour", "price": 45})"
                  "\n",
       .role = Role::merchant,
       .colour = 0x4FA65B},
      {.name = "Osric",
       .persona =
           "Osric had guarded the gate for twenty years, and he warned all who passed it.\n\n"
           "\"Keep to the road and be back by dusk,\" Osric said. \"There are wolves about.\"",
       .role = Role::guard,
       .colour = 0x9A7B2E},
  }};
}

constexpr std::array topics = {"the dragon", "the old mine", "the king", "the storm", "the forest"};

/// Each ends with a full stop. Without one, " run" would get the credit for " run to the inn" too.
constexpr std::array actions = {" fight.", " run.", " hide.", " pray.", " help."};

constexpr const char* item_schema = R"({
  "type": "object",
  "properties": {
    "name": {"type": "string", "pattern": "^[A-Z][a-z]{2,9} [A-Z][a-z]{2,9}$"},
    "kind": {"enum": ["weapon", "armour", "potion", "charm"]},
    "price": {"type": "integer", "minimum": 1, "maximum": 99}
  },
  "required": ["name", "kind", "price"],
  "additionalProperties": false
})";

}  // namespace

Deed Character::deed() const {
  if (role == Role::merchant) return Deed::make_item;
  return role == Role::villager && turn % 2 == 1 ? Deed::pick_action : Deed::speak;
}

// A villager picks an action and then speaks, both on one topic.
const char* Character::topic() const {
  return topics[(role == Role::villager ? (turn + 1) / 2 : turn) % topics.size()];
}

gpt2::Result<Village> Village::open(const char* model, std::uint64_t budget, int pause_frames) {
  // The extra room in the cache keeps every persona computed between its turns.
  auto engine = gpt2::Engine::open(model, {.memory = budget,
                                           .batch_size = batch_size,
                                           .context = 256,
                                           .threads = 2,
                                           .cache_tokens = 256});
  if (!engine) return engine.error();
  // Compiling takes longer than a frame, so it is done once, while the game loads.
  auto item = gpt2::grammar::from_json_schema(engine->tokenizer(), item_schema);
  if (!item) return item.error();
  return Village(*std::move(engine), *std::move(item), pause_frames);
}

Village::Village(gpt2::Engine engine, std::shared_ptr<const gpt2::Constraint> item,
                 int pause_frames)
    : engine_(std::move(engine)),
      item_schema_(std::move(item)),
      pause_frames_(pause_frames),
      cast_(new_cast()) {}

gpt2::Request Village::request_for(const Character& character) const {
  // The persona comes first, so the engine computes it once and finds it again in later turns.
  gpt2::Request request = {.prompt = character.persona, .seed = character.turn};
  if (character.deed() == Deed::make_item) {
    request.constraint = item_schema_;
    return request;
  }

  const std::string name = character.name;
  const std::string topic = character.topic();
  if (character.deed() == Deed::pick_action) {
    request.prompt += "\n\nThere was bad news about " + topic + ", and " + name + " decided to";
    request.choices = {actions.begin(), actions.end()};
    request.temperature = 1.5F;  // Otherwise the likeliest action would nearly always win.
    return request;
  }

  request.prompt += "\n\nThe traveller asked about " + topic + ", and " + name + " answered.\n\n\"";
  request.max_tokens = 40;
  request.min_tokens = 20;
  request.end_at_sentence = true;
  request.stop = {"\"", "\n"};
  request.repetition_penalty = 1.1F;
  request.ban = {"kill", "killed", "blood"};
  // The player is waiting for the guard, so the engine pauses some of the chatter for him.
  request.priority = character.role == Role::guard ? 1 : 0;
  return request;
}

void Village::begin_turn(Character& character) {
  ++character.turn;
  character.tokens.clear();
  character.bubble.clear();
  submit(character);
}

void Village::submit(Character& character) {
  gpt2::Request request = request_for(character);
  // After a load, the same request goes on from the last token that it gave.
  request.resume = character.tokens;
  const gpt2::Result<gpt2::RequestId> id = engine_.submit(std::move(request));
  character.request = id ? *id : 0;
  character.talking = static_cast<bool>(id);
  character.frames_to_wait = pause_frames_;
  if (!id) character.bubble = id.error().message;
}

std::vector<const Character*> Village::update(std::chrono::microseconds slice) {
  for (Character& character : cast_) {
    const bool ready = !character.talking && character.role != Role::guard;
    if (ready && character.frames_to_wait-- <= 0) begin_turn(character);
  }

  std::vector<const Character*> finished;
  for (const gpt2::Event& event : engine_.step(slice)) {
    const auto index = static_cast<std::size_t>(
        std::ranges::find(cast_, event.request, &Character::request) - cast_.begin());
    if (index == cast_.size()) continue;  // The last event of a request that was cancelled.
    Character& character = cast_[index];

    character.bubble += event.error != nullptr ? event.error->message : event.text;
    if (event.token) {
      character.tokens.push_back(*event.token);
      ++token_counts_[index];
    }
    if (event.choice) character.action = actions[*event.choice];
    if (event.finish) {
      character.talking = false;
      finished.push_back(&character);
    }
  }
  return finished;
}

void Village::hail_guard() {
  Character& guard = cast_.back();
  engine_.cancel(guard.request);
  begin_turn(guard);
}

bool Village::load() {
  if (!saved_) return false;
  for (const Character& character : cast_) engine_.cancel(character.request);
  cast_ = *saved_;
  for (Character& character : cast_) {
    character.request = 0;
    if (character.talking) submit(character);
  }
  return true;
}
