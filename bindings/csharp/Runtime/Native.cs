// gpt2.h and grammar.h, under their own names. A test compares each layout with the C compiler's.
using System;
using System.Runtime.InteropServices;

#pragma warning disable 649  // The library fills many of these fields.

namespace LibGpt2 {

struct gpt2_error {
  public ErrorCode code;
  public IntPtr message;
}

struct gpt2_options {
  public IntPtr struct_size;
  public ulong memory;
  public int batch_size, context, threads;
  public Precision precision;
  public IntPtr user_data, on_log, on_progress, tokenizer;
  public Device device;
  public int gpu, cudnn, reserved, cache_tokens, draft, reserved2;
  public IntPtr @base;
}

struct gpt2_file {
  public IntPtr name;
  public ulong size;
  public IntPtr bytes, read, user_data;
}

struct gpt2_plan {
  public IntPtr struct_size, refusal, device;
  public int fits, batch_size, context, threads;
  public Precision precision;
  public int cache_tokens, draft;
  public ModelShape model;
  public ulong total_bytes, weights_bytes, kv_bytes, scratch_bytes, other_bytes, minimum_bytes;
  public ulong free_bytes, host_bytes, driver_bytes, queue_bytes;
}

struct gpt2_request {
  public IntPtr struct_size, prompt;
  public ulong seed;
  public int max_tokens;
  public float temperature;
  public IntPtr stop, stop_count;
  public int top_k;
  public float top_p, min_p, repetition_penalty;
  public int no_repeat_ngram, min_tokens, samples, keep, ignore_eos, special_tokens;
  public int end_at_sentence, heal, distinct, logprobs;
  public IntPtr tokens, token_count, ban, ban_count, logit_bias, logit_bias_count;
  public int first_sample, priority, end_at_word;
  public IntPtr choices, choice_count, resume, resume_count, constraint, user_data, on_logits;
}

struct gpt2_score_request {
  public IntPtr struct_size, text, context;
  public int bos, special_tokens, stride, words, word_boundary_correction;
  public IntPtr tokens, token_count, user_data, on_logits;
  public int priority, entropy, skip_logprobs, split_punctuation;
  public IntPtr hidden_layers, hidden_layer_count, word_list, word_list_count, word_separator;
}

struct gpt2_word {
  public IntPtr offset, size, first_token, tokens;
  public double surprisal_bits;
}

struct gpt2_scores {
  public IntPtr struct_size;
  public double logprob, perplexity;
  public IntPtr scored, token_count, tokens, logprobs, ranks, text, offsets, words, word_count;
  public int greedy, reserved;
  public IntPtr entropies, list_indices, hidden, hidden_layer_count, hidden_width;
}

struct gpt2_event {
  public IntPtr struct_size;
  public ulong request;
  public IntPtr text, text_size;
  public int sample;
  public Finish finish;
  public IntPtr error, scores;
  public int token;
  public float logprob;
  public IntPtr top_logprobs, top_logprob_count;
  public ulong seed;
  public IntPtr prompt_tokens, truncated_tokens, reused_tokens, healed_tokens, user_data;
  public int last, choice;
  public IntPtr choice_logprobs, choice_count;
}

abstract class Handle : SafeHandle {
  protected Handle() : base(IntPtr.Zero, true) {}
  public override bool IsInvalid => handle == IntPtr.Zero;
  protected abstract void Free();

  protected override bool ReleaseHandle() {
    Free();
    return true;
  }
}

sealed class ModelHandle : Handle {
  protected override void Free() => Native.gpt2_close_model(handle);
}

sealed class TokenizerHandle : Handle {
  protected override void Free() => Native.gpt2_close_tokenizer(handle);
}

sealed class VocabularyHandle : Handle {
  protected override void Free() => Native.gpt2_free_vocabulary(handle);
}

sealed class ConstraintHandle : Handle {
  protected override void Free() => Native.gpt2_free_constraint(handle);
}

sealed class EngineHandle : Handle {
  /// What the engine's callbacks reach. The handle owns them, since it outlives every call.
  public readonly CallbackTargets Targets = new CallbackTargets();

  protected override void Free() {
    Native.gpt2_close(handle);
    Targets.Dispose();
  }
}

// Each size_t is an IntPtr, and so is each error that is returned.
static unsafe class Native {
  public const CallingConvention C = CallingConvention.Cdecl;
  const string Core = "gpt2";
  const string Grammars = "gpt2_grammar";

  [DllImport(Core, CallingConvention = C)]
  public static extern int gpt2_numerics_version();
  [DllImport(Core, CallingConvention = C)]
  public static extern void gpt2_free_error(IntPtr error);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_open(
      IntPtr path, gpt2_options* options, out EngineHandle engine);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_open_files(
      IntPtr files, IntPtr count, gpt2_options* options, out EngineHandle engine);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_open_on_model(
      ModelHandle model, gpt2_options* options, out EngineHandle engine);
  [DllImport(Core, CallingConvention = C)]
  public static extern void gpt2_close(IntPtr engine);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_open_model(
      IntPtr path, gpt2_options* options, out ModelHandle model);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_open_model_files(
      IntPtr files, IntPtr count, gpt2_options* options, out ModelHandle model);
  [DllImport(Core, CallingConvention = C)]
  public static extern void gpt2_close_model(IntPtr model);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_plan_engine(IntPtr path, gpt2_options* options, out IntPtr plan);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_plan_engine_files(
      IntPtr files, IntPtr count, gpt2_options* options, out IntPtr plan);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_plan_model(IntPtr path, gpt2_options* options, out IntPtr plan);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_plan_model_files(
      IntPtr files, IntPtr count, gpt2_options* options, out IntPtr plan);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_plan_on_model(
      ModelHandle model, gpt2_options* options, out IntPtr plan);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_plan_of_engine(EngineHandle engine, out IntPtr plan);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_plan_of_model(ModelHandle model, out IntPtr plan);
  [DllImport(Core, CallingConvention = C)]
  public static extern void gpt2_free_plan(IntPtr plan);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_submit(EngineHandle engine, gpt2_request* request, out ulong id);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_submit_score(
      EngineHandle engine, gpt2_score_request* request, out ulong id);
  [DllImport(Core, CallingConvention = C)]
  public static extern void gpt2_cancel(EngineHandle engine, ulong id);
  [DllImport(Core, CallingConvention = C)]
  public static extern void gpt2_free_constraint(IntPtr constraint);
  [DllImport(Core, CallingConvention = C)]
  public static extern void gpt2_step(EngineHandle engine, long microseconds);
  [DllImport(Core, CallingConvention = C)]
  public static extern void gpt2_step_until_event(EngineHandle engine);
  [DllImport(Core, CallingConvention = C)]
  public static extern gpt2_event* gpt2_next_event(EngineHandle engine);
  [DllImport(Core, CallingConvention = C)]
  public static extern int gpt2_idle(EngineHandle engine);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_open_adapter_tokenizer(
      IntPtr path, IntPtr adapterBase, out TokenizerHandle tokenizer);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_open_tokenizer_files(
      IntPtr files, IntPtr count, out TokenizerHandle tokenizer);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_tokenizer_of_engine(
      EngineHandle engine, out TokenizerHandle tokenizer);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_tokenizer_of_model(
      ModelHandle model, out TokenizerHandle tokenizer);
  [DllImport(Core, CallingConvention = C)]
  public static extern void gpt2_close_tokenizer(IntPtr tokenizer);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_tokenizer_encode(
      TokenizerHandle tokenizer, IntPtr text, IntPtr size, int specialTokens, int wholeText,
      IntPtr tokens, IntPtr capacity, out IntPtr count);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_tokenizer_decode(
      TokenizerHandle tokenizer, IntPtr tokens, IntPtr count, IntPtr text, IntPtr capacity,
      out IntPtr size);
  [DllImport(Core, CallingConvention = C)]
  public static extern int gpt2_tokenizer_size(TokenizerHandle tokenizer);
  [DllImport(Core, CallingConvention = C)]
  public static extern int gpt2_tokenizer_start_token(TokenizerHandle tokenizer);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_tokenizer_end_tokens(
      TokenizerHandle tokenizer, out IntPtr count);
  [DllImport(Core, CallingConvention = C)]
  public static extern IntPtr gpt2_tokenizer_bytes(
      TokenizerHandle tokenizer, int token, out IntPtr size);

  [DllImport(Grammars, CallingConvention = C)]
  public static extern IntPtr gpt2_prepare_vocabulary(
      TokenizerHandle tokenizer, out VocabularyHandle vocabulary);
  [DllImport(Grammars, CallingConvention = C)]
  public static extern void gpt2_free_vocabulary(IntPtr vocabulary);
  [DllImport(Grammars, CallingConvention = C)]
  public static extern IntPtr gpt2_grammar_from_regex(
      VocabularyHandle vocabulary, IntPtr pattern, out ConstraintHandle grammar);
  [DllImport(Grammars, CallingConvention = C)]
  public static extern IntPtr gpt2_grammar_from_json_schema(
      VocabularyHandle vocabulary, IntPtr schema, out ConstraintHandle grammar);
  [DllImport(Grammars, CallingConvention = C)]
  public static extern IntPtr gpt2_grammar_from_gbnf(
      VocabularyHandle vocabulary, IntPtr rules, out ConstraintHandle grammar);
  [DllImport(Grammars, CallingConvention = C)]
  public static extern IntPtr gpt2_vocabulary_memory_bytes(VocabularyHandle vocabulary);
  [DllImport(Grammars, CallingConvention = C)]
  public static extern IntPtr gpt2_grammar_memory_bytes(ConstraintHandle grammar);
}

}
