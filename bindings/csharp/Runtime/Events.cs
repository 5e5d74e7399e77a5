// What an engine answers. All of it is copied out of the library, so it can be kept.
using System;
using System.Text;

namespace LibGpt2 {

public enum ErrorCode {
  InvalidInput = 1, BadModel, OutOfMemory, Device, Cancelled, Busy, Internal, NoVocabulary, NoBase
}

/// <summary>Its message gives the cause and the next step, fit to show to a user.</summary>
public sealed class Gpt2Exception : Exception {
  public ErrorCode Code { get; }

  public Gpt2Exception(ErrorCode code, string message, Exception cause = null)
      : base(message, cause) {
    Code = code;
  }
}

public enum Finish { None, Length, Eos, Stop, Cancelled, Error }

public struct TokenLogprob {
  public int Token;
  public float Logprob;
}

/// <summary>One step of a request's progress.</summary>
public sealed class Gpt2Event {
  public readonly ulong Request;
  public readonly object UserData;
  public readonly int Sample;
  /// <summary>New text, in whole characters. Often empty.</summary>
  public readonly string Text;
  public readonly int? Token;

  /// <summary>None on all of a sample's events but its last.</summary>
  public readonly Finish Finish;
  /// <summary>True on the last event of the whole request.</summary>
  public readonly bool Last;
  /// <summary>With Finish.Error. If OnLogits threw, that is its inner exception.</summary>
  public readonly Gpt2Exception Error;
  /// <summary>When a score request ends with Finish.Length.</summary>
  public readonly Scores Scores;
  /// <summary>On a sample's last event, which of the request's choices was drawn.</summary>
  public readonly int? Choice;
  public readonly float[] ChoiceLogprobs;

  public readonly float Logprob;
  public readonly TokenLogprob[] TopLogprobs;
  public readonly ulong Seed;
  public readonly int PromptTokens, TruncatedTokens, ReusedTokens, HealedTokens;

  internal unsafe Gpt2Event(gpt2_event* native) {
    CallbackTarget target = CallbackTarget.At(native->user_data);
    Request = native->request;
    UserData = target.Value is ScoreRequest score ? score.UserData
                                                  : ((Request)target.Value).UserData;
    Sample = native->sample;
    Text = Results.Text(native->text, native->text_size);
    if (native->token >= 0) Token = native->token;
    Finish = native->finish;
    Last = native->last != 0;
    Error = Results.Error(native->error, target.Failure);
    if (native->scores != IntPtr.Zero) Scores = new Scores((gpt2_scores*)native->scores);
    if (native->choice >= 0) Choice = native->choice;
    ChoiceLogprobs = Results.Copy<float>(native->choice_logprobs, native->choice_count);
    Logprob = native->logprob;
    TopLogprobs = Results.Copy<TokenLogprob>(native->top_logprobs, native->top_logprob_count);
    Seed = native->seed;
    PromptTokens = (int)native->prompt_tokens;
    TruncatedTokens = (int)native->truncated_tokens;
    ReusedTokens = (int)native->reused_tokens;
    HealedTokens = (int)native->healed_tokens;
  }
}

public struct Word {
  public string Text;
  /// <summary>Where it starts in Scores.Text.</summary>
  public int Offset;
  public int FirstToken, Tokens;
  /// <summary>NaN if one of its tokens has no score.</summary>
  public double SurprisalBits;
}

public sealed class Scores {
  /// <summary>The sum of the natural logs, over the scored tokens.</summary>
  public readonly double Logprob;
  public readonly double Perplexity;
  public readonly int Scored;
  public readonly bool Greedy;

  public readonly int[] Tokens;
  /// <summary>NaN where a token has no score.</summary>
  public readonly float[] Logprobs;
  public readonly int[] Ranks;
  /// <summary>What the tokens spell, without the one that Bos adds.</summary>
  public readonly string Text;
  /// <summary>Token i is Text from index Offsets[i] up to Offsets[i + 1]. A character that is split
  /// between tokens counts to the last of them.</summary>
  public readonly int[] Offsets;
  public readonly Word[] Words;
  /// <summary>For each of Words, its entry in the request's WordList.</summary>
  public readonly int[] ListIndices;
  /// <summary>In bits, of the distribution that each token was drawn from.</summary>
  public readonly float[] Entropies;
  /// <summary>For each of the request's HiddenLayers, one row of values for each token.</summary>
  public readonly float[][] Hidden;

  internal unsafe Scores(gpt2_scores* native) {
    IntPtr text = native->text;
    Logprob = native->logprob;
    Perplexity = native->perplexity;
    Scored = (int)native->scored;
    Greedy = native->greedy != 0;
    Tokens = Results.Copy<int>(native->tokens, native->token_count);
    Logprobs = Results.Copy<float>(native->logprobs, native->token_count);
    Ranks = Results.Copy<int>(native->ranks, native->token_count);
    IntPtr[] offsets = Results.Copy<IntPtr>(native->offsets, native->token_count + 1);
    IntPtr size = offsets.Length > 0 ? offsets[offsets.Length - 1] : IntPtr.Zero;
    Text = Results.Text(text, size);
    int[] indices = IndicesOfBytes((byte*)text, (int)size);
    Offsets = Array.ConvertAll(offsets, offset => indices[(int)offset]);
    Words = Array.ConvertAll(Results.Copy<gpt2_word>(native->words, native->word_count),
        word => new Word {
          Text = Results.Text(text + (int)word.offset, word.size),
          Offset = indices[(int)word.offset],
          FirstToken = (int)word.first_token,
          Tokens = (int)word.tokens,
          SurprisalBits = word.surprisal_bits,
        });
    ListIndices = Array.ConvertAll(Results.Copy<IntPtr>(native->list_indices, native->word_count),
                                   index => (int)index);
    Entropies = Results.Copy<float>(native->entropies, native->token_count);
    var values = (IntPtr)((long)native->token_count * (long)native->hidden_width);
    Hidden = Array.ConvertAll(Results.Copy<IntPtr>(native->hidden, native->hidden_layer_count),
                              layer => Results.Copy<float>(layer, values));
  }

  /// For each offset into UTF-8, how many chars the bytes before it complete.
  static unsafe int[] IndicesOfBytes(byte* text, int size) {
    const int room = 4;
    char* chars = stackalloc char[room];
    Decoder decoder = Encoding.UTF8.GetDecoder();
    var indices = new int[size + 1];
    for (int i = 0; i < size; ++i) {
      indices[i + 1] = indices[i] + decoder.GetChars(text + i, 1, chars, room, i + 1 == size);
    }
    return indices;
  }
}

}
