"""The schemas and patterns of validate.py: some as people write them, and seeded random ones."""

import datetime
import enum
import random
import uuid
from typing import Annotated, Any, Literal

import pydantic

Schema = Any


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def text(most: int) -> Schema:
    return {"type": "string", "minLength": 1, "maxLength": most}


def pydantic_schema() -> Schema:
    model, field = pydantic.create_model, pydantic.Field
    cat = model("Cat", kind=(Literal["cat"], "cat"), lives=(int, field(ge=1, le=9)))
    dog = model("Dog", kind=(Literal["dog"], "dog"), weight=(float, field(gt=0, lt=90.5)))
    villager = model(
        "Villager",
        name=(str, field(max_length=12, pattern="^[A-Z][a-z]+$", description="First name")),
        mood=(enum.Enum("Mood", {"glad": "glad", "grim": "grim"}), ...),
        pet=(Annotated[cat | dog, field(discriminator="kind")], ...),
        home=(tuple[int, int], ...),
        born=(datetime.date | None, None),
        id=(uuid.UUID | None, None),
        page=(pydantic.HttpUrl | None, None),
        stock=(dict[str, bool], field(default={}, max_length=2)),
        tags=(list[str], field(default=[], max_length=2)),
        trades=(set[Literal["smith", "baker", "guard"]], field(min_length=1)),
        skills=(dict[Literal["sword", "bow"], int], ...),
    )
    return villager.model_json_schema()


ITEM = record(
    name=text(24),
    kind={"enum": ["weapon", "armor", "potion"]},
    price={"type": "integer", "minimum": 1, "maximum": 500},
    rare={"type": "boolean"},
)
FORMATS = ["date", "time", "date-time", "duration", "email", "hostname", "uri", "ipv4", "ipv6"]

SCHEMAS: dict[str, Schema] = {
    "an item": ITEM,
    "a nested shop": record(
        owner=record(name=text(12), age={"type": "integer", "minimum": 18, "maximum": 99}),
        wares={"type": "array", "items": ITEM, "minItems": 1, "maxItems": 3},
    ),
    "non-ASCII keys and lengths": record(
        名前={"type": "string", "pattern": "^[ぁ-ん]+$", "minLength": 2, "maxLength": 4},
        größe={"enum": ["groß", "très\tpetit", "😀", 'a "b"']},
    ),
    "a recursive tree": {
        "properties": {
            "leaf": {"type": "number", "exclusiveMinimum": -0.25, "maximum": 1},
            "children": {"type": "array", "items": {"$ref": "#"}, "maxItems": 2},
        },
        "required": ["leaf"],
    },
    "every format": {"anyOf": [{"type": "string", "format": f} for f in [*FORMATS, "uuid"]]},
    "a pydantic model": pydantic_schema(),
    "free strings": record(say={"type": "string"}, code={"pattern": r'^\\\d"$'}),
}

PATTERNS = {
    "a date": r"(19|20)\d\d-(0[1-9]|1[0-2])-(0[1-9]|[12]\d)",
    "5 to 30 words": r"([A-Za-z]+ ){4,29}[a-z]+\.",
    "a line": r"[A-Z][^\n.!?]{10,80}[.!?]",
    "Greek and emoji": r"[α-ω]{3,8}( [😀-🙏]){1,2}",
    "words that may run together": r"(\w+\s?){1,8}!",
}


def random_pattern(rng: random.Random, depth: int = 3) -> str:
    atoms = ["a", "b", "ab", "é", '"', "[ab]", "[^a]", "[a-zé]", r"\d", r"\W", r"[^\s]", ".", " "]
    counts = ["", "", "", "?", "*", "+", "{2}", "{0,3}", "{2,}", "{1,2}?"]

    def part() -> str:
        is_group = depth > 0 and rng.random() < 0.3
        atom = f"({random_pattern(rng, depth - 1)})" if is_group else rng.choice(atoms)
        return atom + rng.choice(counts)

    ways = ("".join(part() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2)))
    return "|".join(ways)


def random_schema(rng: random.Random, depth: int = 2) -> Schema:
    """Any mix of the keywords that are enforced, whether or not it makes sense."""
    if rng.random() < 0.05:
        return rng.random() < 0.7
    types = ["null", "boolean", "integer", "number", "string", "array", "object"]
    values = [None, True, 0, 1, 2.0, 2.5, -3, "", "a", "éé", "abc", [], [1], {"a": 1}]

    def inner() -> Schema:
        return random_schema(rng, depth - 1) if depth > 0 else {"type": rng.choice(types)}

    def bound() -> float:
        return rng.choice([0, 1, -1, 0.1, -2.5, 7, 99.99, 100, 1e-7, 12345, 1e14, -1e20])

    def anchored() -> str:
        return rng.choice(["^", "^", ""]) + random_pattern(rng, 0) + rng.choice(["$", "$", ""])

    def some_keys() -> list[str]:
        return rng.sample("abc", rng.randint(1, 3))

    numbers = {
        **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], bound),
        "multipleOf": lambda: rng.choice([1, 2, 7]),
    }
    strings = {"minLength": lambda: rng.randint(0, 4), "maxLength": lambda: rng.randint(0, 9)}
    arrays = {
        "items": inner,
        "prefixItems": lambda: [inner() for _ in some_keys()],
        "uniqueItems": lambda: rng.random() < 0.9,
        **dict.fromkeys(["minItems", "maxItems"], lambda: rng.randint(0, 4)),
    }
    objects = {
        "properties": lambda: {key: inner() for key in some_keys()},
        "required": some_keys,
        "additionalProperties": inner,
        "propertyNames": lambda: rng.choice([{"enum": some_keys()}, {"maxLength": 2}, inner()]),
        **dict.fromkeys(["minProperties", "maxProperties"], lambda: rng.randint(0, 3)),
    }
    general = {
        "type": lambda: rng.choice([rng.choice(types), rng.sample(types, 2)]),
        "enum": lambda: rng.sample(values, 4),
        "const": lambda: rng.choice(values),
        **dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: [inner(), inner()]),
    }
    own: dict[str, Any] = rng.choice([numbers, {**strings, "pattern": anchored}, arrays, objects])
    names = rng.sample(list(own), rng.randint(0, 3)) + rng.sample(list(general), rng.randint(0, 1))
    return {name: (own | general)[name]() for name in names}
