#!/usr/bin/env bash
# Runs the fuzz targets, one at a time, from seeds made of the fixtures. `./run fuzz` calls this.
# usage: run.sh BUILD-FOLDER SECONDS [TARGET...]; 0 seconds is a short pass with a fixed seed.
set -euo pipefail
build=$(cd "$1" && pwd)
seconds=$2
shift 2
[[ $# -gt 0 ]] || set -- grammar adapter safetensors tensorflow torch vocabulary
cd "$(dirname "${BASH_SOURCE[0]}")/../formats/fixtures"

# pack SEED FILE...: as harness.hpp unpacks them.
pack() {
  local seed=$1 file
  shift
  for file in "$@"; do
    printf '\n--file %s\n' "${file##*/}"
    cat "$file"
  done >"$corpus/$seed"
}

seed_adapter() {
  local name
  for name in plain patterns embeddings resized; do
    pack "$name" "peft/$name"/adapter_* safetensors_f16/{config.json,model.safetensors,vocab.json}
  done
  pack unmerged peft/unmerged/*.{json,bin}
  printf '%s' '^(?!.*mlp)\w+\.h\.[0-9]{1,2}\.(?:attn|x)+.*?$' >"$corpus/pattern"
}

# The first byte picks the reader. The dollar signs belong to the schemas.
# shellcheck disable=SC2016
seed_grammar() {
  printf %s 'r^(?P<a>\w+ ?){1,4}?[^\s\-é-ü]\x41|(?:\d{2,}|.)*\.$' >"$corpus/regex"
  printf '%s\n' 'groot ::= a ("," a){0, 3} # list' 'a ::= [^"\n]+ | "(" root? ")" | .' >"$corpus/gbnf"
  printf %s 's{"$defs":{"n":{"exclusiveMinimum":-1.5,"maximum":20}},"required":["a"],"properties":{
    "a":{"$ref":"#/$defs/n","type":"integer","multipleOf":3},"b":{"$ref":"#/$defs/n"},
    "c":{"pattern":"^a[\\n\"]+$","maxLength":9},"d":{"items":{"$ref":"#"},"maxItems":2}}}' >"$corpus/object"
  printf %s 's{"anyOf":[{"format":"date"},{"prefixItems":[true,{"enum":[1.0,"é",{"k":[]}]}],"minItems":1},
    {"allOf":[{"type":"object"}],"oneOf":[{"properties":{"t":{"const":1}}},
    {"additionalProperties":{"type":"null"},"required":["t"]}]}]}' >"$corpus/branches"
}

seed_safetensors() {
  pack one safetensors_f16/{config.json,model.safetensors}
  cp ../../load/fixtures/version-1-int8.safetensors "$build/model.safetensors"
  pack converted "$build/model.safetensors"
  pack shards safetensors_shards/{config.json,model*}
}

seed_tensorflow() {
  local base=tensorflow/models/tiny
  pack one "$base"/{checkpoint,hparams.json,model.ckpt.index,model.ckpt.data*}
  pack shards "$base/hparams.json" tensorflow/checkpoint/shards/*.{index,data*}
}

seed_torch() {
  local file
  for file in torch_*/*.bin odd/*pt nanogpt/*/ckpt.pt *nanogpt*/*.pt; do cp "$file" "$corpus/${file//\//-}"; done
}

seed_vocabulary() {
  pack characters nanogpt/data/letters/meta.pkl
  printf '\n--file characters.utf8\nab\303\251' >"$corpus/character-table"
  cp ../../text/fixtures/unigram.model "$build/spiece.model"
  pack pieces "$build/spiece.model"
  # Tokens a, b and ab, with one merge and one added token.
  {
    printf '\n--file bpe.bin\n\3\0\0\0\1\0\0\0\1\0\0\0\0\0\0\0'
    head -c 1024 /dev/zero
    printf '\0\0\0\0\1\0\0\0\2\0\0\0\1\0a\1\0b\2\0ab\2\0\0\0\1\2\0ab\2\0ab'
  } >"$corpus/table"
  pack whole added_tokens/tokenizer*.json
  pack parts torch_zip/{vocab.json,merges.txt}
  printf '\n--file %s\n%s' >"$corpus/merges" \
    vocab.json '{"a":0,"b":1,"Ġ":2,"ab":3,"Ġab":4,"<|endoftext|>":5}' \
    merges.txt $'#version: 0.2\r\na b\r\nĠ ab\r\n' \
    added_tokens.json '{"<pad>":6}' \
    special_tokens_map.json '{"unk_token":{"content":"<pad>","lstrip":true}}'
  printf '\n--file %s\n%s' >"$corpus/merges-within" tokenizer.json \
    '{"pre_tokenizer":{"type":"ByteLevel","add_prefix_space":true},"model":{"type":"BPE",
      "vocab":{"a":0,"b":1,"Ġ":2,"ab":3,"Ġab":4},"merges":["a b",["Ġ","ab"]]}}'
  printf '\n--file %s\n%s' >"$corpus/wordpiece" vocab.txt $'[UNK]\n[CLS]\n[SEP]\na\n##b\n中\n' \
    tokenizer_config.json '{"tokenizer_class":"BertTokenizer","strip_accents":true,"x_token":"<x>"}' \
    generation_config.json '{"eos_token_id":[1,2],"top_k":5,"bad_words_ids":[[3]]}' \
    config.json '{"bos_token_id":50256,"vocab_size":6}'
  printf '\n--file %s\n%s' >"$corpus/metaspace" named \
    '{"added_tokens":[{"id":5,"content":"É","normalized":true}],"normalizer":{"type":"Sequence",
      "normalizers":[{"type":"NFKC"},{"type":"BertNormalizer"},{"type":"Strip"},
      {"type":"Replace","pattern":{"String":"c"},"content":"ab"}]},
      "pre_tokenizer":{"pretokenizers":[{"type":"Digits"},{"type":"Metaspace","split":true}]},
      "post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},
      {"Sequence":{"id":"A"}}],"special_tokens":{"s":{"ids":[0]}}},"decoder":{"type":"Metaspace"},
      "model":{"unk_token":"<u>","byte_fallback":true,"fuse_unk":true,
      "vocab":{"<u>":0,"a":1,"▁":2,"▁a":3,"<0x62>":4},"merges":["▁ a"]}}'
  # WordPiece with the tokens " a" and "b", one split and one step of a normalizer.
  {
    printf '\n--file tokenizer.bin\n\2\0\0\0\0\0\0\0\0\0\0\0\2\0\1d\0\2\0##\1\0\0\1\0\2\0\0\0\0'
    head -c 1024 /dev/zero
    printf '\2@ a\1@b\0\0\0\0\1\0\0\0\1\0\1\0\0\0\0\0\0\0'
  } >"$corpus/table-2"
}

for target in "$@"; do
  corpus=$build/corpus/$target
  log=$build/$target.log
  limit=(-max_total_time="$seconds")
  if [[ $seconds -eq 0 ]]; then
    corpus=$corpus-short
    limit=(-seed=1 -runs=2000)
    rm -rf "$corpus"
  fi
  mkdir -p "$corpus"
  "seed_$target"
  if ! "$build/bin/fuzz_$target" "${limit[@]}" -rss_limit_mb=1024 -malloc_limit_mb=128 \
    -timeout=20 -artifact_prefix="$build/$target-" "$corpus" >"$log" 2>&1; then
    tail -n 60 "$log" >&2
    echo "fuzz: $target failed; the whole output is in $log" >&2
    exit 1
  fi
  echo "fuzz: $target: $(tail -n 1 "$log")"
done
