// What an engine is asked. The fields mean what their namesakes in gpt2/request.hpp do.
using System;

namespace LibGpt2 {

public delegate void LogitsEditor(ReadOnlySpan<int> inView, Span<float> logits);
public delegate void LogitsReader(int position, ReadOnlySpan<float> logits);

public struct TokenBias {
  public int Token;
  public float Bias;

  public TokenBias(int token, float bias) {
    Token = token;
    Bias = bias;
  }
}

/// <summary>A text to continue. It is copied when it is submitted, so it can be reused.</summary>
public sealed class Request {
  public string Prompt;
  /// <summary>In place of Prompt.</summary>
  public int[] Tokens;
  public int MaxTokens = 128;
  public int MinTokens;
  /// <summary>Without one, events report the one chosen.</summary>
  public ulong? Seed;
  public int Samples = 1;
  public int FirstSample;
  /// <summary>Higher goes first, and pauses lower if it needs the room.</summary>
  public int Priority;

  /// <summary>0 is greedy.</summary>
  public float Temperature = 0.8f;
  public int TopK = 40;
  public float TopP = 1;
  public float MinP;
  public float RepetitionPenalty = 1;
  public int NoRepeatNgram;
  public TokenBias[] LogitBias;

  /// <summary>The text ends before the first of these.</summary>
  public string[] Stop;
  /// <summary>Whole words or phrases, in any case, that never come.</summary>
  public string[] Ban;
  /// <summary>The text is exactly one of these.</summary>
  public string[] Choices;
  /// <summary>The text fits this grammar.</summary>
  public Grammar Constraint;
  /// <summary>The tokens that this same request has already given.</summary>
  public int[] Resume;

  /// <summary>Leading tokens that stay in view when the text outgrows the context.</summary>
  public int Keep;
  public bool IgnoreEos;
  public bool SpecialTokens = true;
  public bool EndAtSentence;
  public bool EndAtWord;
  public bool Heal;
  public bool Distinct;
  /// <summary>Events carry each token's log-probability, and so many of the likeliest.</summary>
  public int? Logprobs;
  /// <summary>May change the logits before each token. An exception ends the sample.</summary>
  public LogitsEditor OnLogits;
  /// <summary>Anything of yours, such as the speaker. Each event gives it back.</summary>
  public object UserData;

  // In C, the highest value asks for a random seed.
  ulong NativeSeed() => Seed != ulong.MaxValue ? Seed ?? ulong.MaxValue : throw new Gpt2Exception(
      ErrorCode.InvalidInput, "`Seed` must be less than ulong.MaxValue; null picks one at random");

  internal unsafe gpt2_request ToNative(Arguments call) => new gpt2_request {
    struct_size = (IntPtr)sizeof(gpt2_request),
    prompt = call.Text(Prompt, nameof(Prompt)),
    seed = NativeSeed(),
    max_tokens = MaxTokens,
    temperature = Temperature,
    stop = call.Texts(Stop, nameof(Stop)),
    stop_count = Arguments.Count(Stop),
    top_k = TopK,
    top_p = TopP,
    min_p = MinP,
    repetition_penalty = RepetitionPenalty,
    no_repeat_ngram = NoRepeatNgram,
    min_tokens = MinTokens,
    samples = Samples,
    keep = Keep,
    ignore_eos = Arguments.Flag(IgnoreEos),
    special_tokens = Arguments.Flag(SpecialTokens),
    end_at_sentence = Arguments.Flag(EndAtSentence),
    heal = Arguments.Flag(Heal),
    distinct = Arguments.Flag(Distinct),
    logprobs = Logprobs ?? -1,
    tokens = call.Pin(Tokens),
    token_count = Arguments.Count(Tokens),
    ban = call.Texts(Ban, nameof(Ban)),
    ban_count = Arguments.Count(Ban),
    logit_bias = call.Pin(LogitBias),
    logit_bias_count = Arguments.Count(LogitBias),
    first_sample = FirstSample,
    priority = Priority,
    end_at_word = Arguments.Flag(EndAtWord),
    choices = call.Texts(Choices, nameof(Choices)),
    choice_count = Arguments.Count(Choices),
    resume = call.Pin(Resume),
    resume_count = Arguments.Count(Resume),
    constraint = call.Hold(Constraint?.Handle),
    user_data = call.Targets.Add(MemberwiseClone()),
    on_logits = OnLogits == null ? IntPtr.Zero : Callbacks.Logits,
  };
}

/// <summary>A text to score, of any length.</summary>
public sealed class ScoreRequest {
  public string Text;
  /// <summary>In place of Text.</summary>
  public int[] Tokens;
  /// <summary>In place of Text: its words or phrases, each of which gets a score.</summary>
  public string[] WordList;
  public string WordSeparator = " ";
  /// <summary>Comes before the text, and is not scored.</summary>
  public string Context;
  /// <summary>Puts the start token first, so that the text's first token has a score.</summary>
  public bool Bos;
  public bool SpecialTokens = true;
  public int Stride;
  public int Priority;

  public bool Words;
  public bool WordBoundaryCorrection;
  public bool SplitPunctuation;
  public bool Entropy;
  /// <summary>0 is the embedding, and -1 the last layer.</summary>
  public int[] HiddenLayers;
  /// <summary>False scores nothing, for hidden states alone.</summary>
  public bool Logprobs = true;
  /// <summary>Gets the logits that follow each token. An exception ends the request.</summary>
  public LogitsReader OnLogits;
  public object UserData;

  internal unsafe gpt2_score_request ToNative(Arguments call) => new gpt2_score_request {
    struct_size = (IntPtr)sizeof(gpt2_score_request),
    text = call.Text(Text, nameof(Text)),
    context = call.Text(Context, nameof(Context)),
    bos = Arguments.Flag(Bos),
    special_tokens = Arguments.Flag(SpecialTokens),
    stride = Stride,
    words = Arguments.Flag(Words),
    word_boundary_correction = Arguments.Flag(WordBoundaryCorrection),
    tokens = call.Pin(Tokens),
    token_count = Arguments.Count(Tokens),
    user_data = call.Targets.Add(MemberwiseClone()),
    on_logits = OnLogits == null ? IntPtr.Zero : Callbacks.ScoreLogits,
    priority = Priority,
    entropy = Arguments.Flag(Entropy),
    skip_logprobs = Arguments.Flag(!Logprobs),
    split_punctuation = Arguments.Flag(SplitPunctuation),
    hidden_layers = call.Pin(HiddenLayers),
    hidden_layer_count = Arguments.Count(HiddenLayers),
    word_list = call.Texts(WordList, nameof(WordList)),
    word_list_count = Arguments.Count(WordList),
    word_separator = call.Text(WordSeparator, nameof(WordSeparator)),
  };
}

}
