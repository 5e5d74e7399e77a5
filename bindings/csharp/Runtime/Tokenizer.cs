// Tokenizers, and the grammars that are compiled for them. Any threads can share each of these.
using System;
using System.Text;

namespace LibGpt2 {

public sealed class Tokenizer : IDisposable {
  internal readonly TokenizerHandle Handle;

  /// <summary>Reads a model's tokenizer, and none of its weights. A LoRA adapter's may come from
  /// its base, as with Options.Base.</summary>
  public Tokenizer(string path, string adapterBase = null) {
    using (var call = new Arguments()) {
      call.Check(Native.gpt2_open_adapter_tokenizer(
          call.Text(path, nameof(path)), call.Text(adapterBase, nameof(adapterBase)), out Handle));
    }
  }

  public Tokenizer(params ModelFile[] files) {
    using (var call = new Arguments()) {
      call.Check(Native.gpt2_open_tokenizer_files(ModelFile.ToNative(files, call),
                                                  Arguments.Count(files), out Handle));
    }
  }

  internal Tokenizer(TokenizerHandle handle) { Handle = handle; }

  /// <summary>One more than the highest token.</summary>
  public int Size => Native.gpt2_tokenizer_size(Handle);

  public int? StartToken {
    get {
      int token = Native.gpt2_tokenizer_start_token(Handle);
      return token >= 0 ? token : (int?)null;
    }
  }

  public int[] EndTokens {
    get {
      using (var call = new Arguments()) {
        call.Hold(Handle);
        return Results.Copy<int>(Native.gpt2_tokenizer_end_tokens(Handle, out IntPtr count), count);
      }
    }
  }

  /// <summary>What one token adds to a text, in UTF-8. It may be part of a character.</summary>
  public byte[] Bytes(int token) {
    using (var call = new Arguments()) {
      call.Hold(Handle);
      return Results.Copy<byte>(Native.gpt2_tokenizer_bytes(Handle, token, out IntPtr size), size);
    }
  }

  public int[] Encode(string text, bool specialTokens = true, bool wholeText = true) {
    byte[] bytes = Encoding.UTF8.GetBytes(text);
    using (var call = new Arguments()) {
      for (var tokens = new int[bytes.Length];;) {
        call.Check(Native.gpt2_tokenizer_encode(
            Handle, call.Pin(bytes), Arguments.Count(bytes), Arguments.Flag(specialTokens),
            Arguments.Flag(wholeText), call.Pin(tokens), Arguments.Count(tokens),
            out IntPtr count));
        bool fitted = (int)count <= tokens.Length;
        Array.Resize(ref tokens, (int)count);
        if (fitted) return tokens;
      }
    }
  }

  public string Decode(int[] tokens) {
    using (var call = new Arguments()) {
      IntPtr given = call.Pin(tokens), count = Arguments.Count(tokens), size;
      call.Check(Native.gpt2_tokenizer_decode(Handle, given, count, IntPtr.Zero, IntPtr.Zero,
                                              out size));
      IntPtr text = call.Pin(new byte[(int)size + 1]);
      call.Check(Native.gpt2_tokenizer_decode(Handle, given, count, text, size + 1, out size));
      return Results.Text(text, size);
    }
  }

  public void Dispose() => Handle.Dispose();
}

/// <summary>Compiles grammars for one tokenizer. It needs the library gpt2_grammar. Making one and
/// compiling take from milliseconds to seconds, so keep both out of a frame.</summary>
public sealed class GrammarCompiler : IDisposable {
  delegate IntPtr Notation(VocabularyHandle vocabulary, IntPtr source, out ConstraintHandle made);

  readonly VocabularyHandle vocabulary;

  public GrammarCompiler(Tokenizer tokenizer) {
    Results.Check(Native.gpt2_prepare_vocabulary(tokenizer.Handle, out vocabulary));
  }

  /// <summary>This is outside the engine's budget.</summary>
  public long MemoryBytes => (long)Native.gpt2_vocabulary_memory_bytes(vocabulary);

  public Grammar FromRegex(string pattern) =>
      Compile(Native.gpt2_grammar_from_regex, pattern, nameof(pattern));
  public Grammar FromJsonSchema(string schema) =>
      Compile(Native.gpt2_grammar_from_json_schema, schema, nameof(schema));
  public Grammar FromGbnf(string rules) =>
      Compile(Native.gpt2_grammar_from_gbnf, rules, nameof(rules));

  public void Dispose() => vocabulary.Dispose();

  Grammar Compile(Notation from, string source, string name) {
    using (var call = new Arguments()) {
      call.Check(from(vocabulary, call.Text(source, name), out ConstraintHandle grammar));
      return new Grammar(grammar);
    }
  }
}

/// <summary>For Request.Constraint. Submitted requests keep it alive.</summary>
public sealed class Grammar : IDisposable {
  internal readonly ConstraintHandle Handle;

  internal Grammar(ConstraintHandle handle) { Handle = handle; }

  /// <summary>This is outside the engine's budget.</summary>
  public long MemoryBytes => (long)Native.gpt2_grammar_memory_bytes(Handle);

  public void Dispose() => Handle.Dispose();
}

}
