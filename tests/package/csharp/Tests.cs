// The C# package, on make_model's tiny model. The arguments are its folder and its converted file.
// Each method of Facts is a test.
using System;
using System.Collections.Generic;
using System.IO;
using System.IO.Compression;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using LibGpt2;

static class Tests {
  public static string Folder, Converted;

  static void Main(string[] arguments) {
    if (arguments[0] == "--layouts") {
      Layouts.Print();
      return;
    }
    Folder = arguments[0];
    Converted = arguments[1];
    foreach (MethodInfo fact in typeof(Facts).GetMethods().Where(method => method.IsStatic)) {
      Console.WriteLine(fact.Name);
      using (var engine = new Gpt2Engine(Folder)) fact.Invoke(null, new object[] { engine });
    }
  }
}

static class Facts {
  const int EndOfText = 299;
  static readonly TimeSpan Frame = TimeSpan.FromMilliseconds(2);

  // In the tiny model's vocabulary, as in GPT-2's, the printable characters come first.
  static int TokenOf(char character) => character - '!';

  static void Check(bool passed, [CallerLineNumber] int line = 0) {
    if (!passed) throw new Exception($"failed at line {line}");
  }

  static T Throws<T>(Action action) where T : Exception {
    try {
      action();
    } catch (T expected) {
      return expected;
    }
    throw new Exception($"there was no {typeof(T).Name}");
  }

  static void Refused(Action action, ErrorCode code, string words) {
    var refusal = Throws<Gpt2Exception>(action);
    if (refusal.Code != code || !refusal.Message.Contains(words)) throw refusal;
  }

  static Request Ask(string prompt = "a") =>
      new Request { Prompt = prompt, MaxTokens = 12, Seed = 7, IgnoreEos = true };
  static string TextOf(IEnumerable<Gpt2Event> events) => string.Concat(events.Select(e => e.Text));
  static string Say(Gpt2Engine engine, Request request = null) =>
      TextOf(engine.Stream(request ?? Ask()));

  static List<Gpt2Event> Drain(Gpt2Engine engine) {
    var events = new List<Gpt2Event>();
    while (!engine.Idle) events.AddRange(engine.Step(Frame));
    return events;
  }

  [DllImport("gpt2")] static extern void gpt2_init_options(out gpt2_options to, IntPtr size);
  [DllImport("gpt2")] static extern void gpt2_init_request(out gpt2_request to, IntPtr size);
  [DllImport("gpt2")]
  static extern void gpt2_init_score_request(out gpt2_score_request to, IntPtr size);

  public static void TheDefaultsAreTheLibrarys(Gpt2Engine engine) {
    using (var call = new Arguments()) {
      gpt2_options options = Options.ToNative(null, call);
      gpt2_request request = new Request().ToNative(call);
      gpt2_score_request score = new ScoreRequest().ToNative(call);
      options.user_data = request.user_data = score.user_data = score.word_separator = IntPtr.Zero;
      gpt2_init_options(out gpt2_options theirOptions, options.struct_size);
      gpt2_init_request(out gpt2_request theirRequest, request.struct_size);
      gpt2_init_score_request(out gpt2_score_request theirScore, score.struct_size);
      Check(options.Equals(theirOptions));
      Check(request.Equals(theirRequest) && score.Equals(theirScore));
    }
  }

  public static void EachFieldOfARequestSetsItsNamesakeInC(Gpt2Engine engine) {
    Func<string, string> plain = name => name.Replace("_", "").ToLowerInvariant();
    var samples = new Dictionary<Type, object> {
      [typeof(int)] = 77, [typeof(int?)] = 77, [typeof(ulong)] = 77UL, [typeof(ulong?)] = 77UL,
      [typeof(float)] = 77f, [typeof(string)] = "x", [typeof(string[])] = new[] { "x" },
      [typeof(int[])] = new[] { 7 }, [typeof(TokenBias[])] = new TokenBias[1],
      [typeof(Precision)] = Precision.F16, [typeof(Device)] = Device.Cuda,
    };
    foreach (Type type in new[] { typeof(Options), typeof(Request), typeof(ScoreRequest) }) {
      foreach (FieldInfo field in type.GetFields()) {
        object before = Activator.CreateInstance(type), after = Activator.CreateInstance(type);
        if (field.GetValue(before) is bool flag) field.SetValue(after, !flag);
        else if (samples.TryGetValue(field.FieldType, out object to)) field.SetValue(after, to);
        else continue;
        using (var call = new Arguments()) {
          object[] both = Array.ConvertAll(new[] { before, after }, given =>
              given is Request ? ((Request)given).ToNative(call) :
              given is ScoreRequest ? ((ScoreRequest)given).ToNative(call) :
              (object)Options.ToNative((Options)given, call));
          FieldInfo twin = both[0].GetType().GetFields().Single(
              native => plain(native.Name.Replace("skip_", "")) == plain(field.Name));
          if (Equals(twin.GetValue(both[0]), twin.GetValue(both[1]))) {
            throw new Exception($"{field.Name} does not set {twin.Name}");
          }
        }
      }
    }
  }

  public static void EachCallbackIsMarkedForIl2cpp(Gpt2Engine engine) {
    var callbacks = (List<Delegate>)typeof(Callbacks)
        .GetField("kept", BindingFlags.NonPublic | BindingFlags.Static).GetValue(null);
    Check(callbacks.Count == 5 && callbacks.All(callback => callback.Method.IsStatic &&
        callback.Method.IsDefined(typeof(MonoPInvokeCallbackAttribute))));
  }

  public static void ControlsSteerTheText(Gpt2Engine engine) {
    Request request = Ask();
    request.MaxTokens = 3;
    request.LogitBias = new[] { new TokenBias(TokenOf('x'), 99), new TokenBias(TokenOf('y'), 50) };
    request.NoRepeatNgram = 2;
    Check(Say(engine, request) == "xxy");
    request.Stop = new[] { "q", "xy" };
    Check(Say(engine, request) == "x");

    request = new Request { Prompt = "a", Choices = new[] { "é😀", "да" } };
    List<Gpt2Event> events = engine.Stream(request).ToList();
    Check(TextOf(events) == request.Choices[events.Last().Choice.Value]);
    Check(events.Last().ChoiceLogprobs.Length == 2 && events.First().Choice == null);

    Gpt2Event first = engine.Stream(new Request { Temperature = 0, Logprobs = 2 }).First();
    Check(first.TopLogprobs[0].Token == first.Token);
    Check(first.TopLogprobs[0].Logprob == first.Logprob && engine.Idle);
  }

  public static void EventsCarryUserDataUntilTheLast(Gpt2Engine engine) {
    Request request = Ask();
    request.UserData = "smith";
    request.Samples = 2;
    ulong smith = engine.Submit(request);
    request.UserData = "guard";
    engine.Cancel(engine.Submit(request));
    Refused(() => Say(engine), ErrorCode.Busy, "still running");
    GC.Collect();
    List<Gpt2Event> events = Drain(engine);
    Check(events.All(e => (string)e.UserData == (e.Request == smith ? "smith" : "guard")));
    Check(events.Count(e => e.Finish == Finish.Cancelled) == 2 && events.Count(e => e.Last) == 2);
  }

  public static void ASaveResumesAfterEachToken(Gpt2Engine engine) {
    Request request = Ask();
    request.Seed = null;
    List<Gpt2Event> whole = engine.Stream(request).ToList();
    request.Seed = whole[0].Seed;
    for (int saved = 1; saved < whole.Count; ++saved) {
      request.Resume = whole.Take(saved).Select(e => e.Token.Value).ToArray();
      Check(Say(engine, request) == TextOf(whole.Skip(saved)));
    }
  }

  public static void ScoresAgreeWithTheLogits(Gpt2Engine engine) {
    var logprobs = new List<double[]>();
    Scores scores = engine.Score(new ScoreRequest {
      Text = "é 12.", Bos = true, SplitPunctuation = true, Entropy = true,
      HiddenLayers = new[] { 0, -1 },
      OnLogits = (position, logits) => {
        float[] row = logits.ToArray();
        double logSum = Math.Log(row.Sum(logit => Math.Exp(logit)));
        logprobs.Add(Array.ConvertAll(row, logit => logit - logSum));
      },
    });
    Check(scores.Scored == scores.Tokens.Length - 1 && float.IsNaN(scores.Logprobs[0]));
    for (int i = 1; i < scores.Tokens.Length; ++i) {
      double[] row = logprobs[i - 1];
      Check(Math.Abs(scores.Logprobs[i] - row[scores.Tokens[i]]) < 1e-4);
      Check(Math.Abs(scores.Entropies[i] + row.Sum(l => Math.Exp(l) * l) / Math.Log(2)) < 1e-3);
    }
    Check(scores.Words.Select(word => word.Text).SequenceEqual(new[] { "é", "12", "." }));
    Check(scores.Text == "é 12." && scores.Words.Select(word => word.Offset).Last() == 4);
    double bits = scores.Words.Sum(word => word.SurprisalBits);
    Check(Math.Abs(bits * Math.Log(2) + scores.Logprob) < 1e-3);
    Check(scores.Hidden.Length == 2 && !scores.Hidden[0].SequenceEqual(scores.Hidden[1]));
    Check(scores.Hidden[1].Length == scores.Tokens.Length * engine.Plan.Model.Width);
    scores = engine.Score(new ScoreRequest { WordList = new[] { "1 2", "3" } });
    Check(scores.Words[0].Text == "1 2" && scores.ListIndices.SequenceEqual(new[] { 0, 1 }));
  }

  public static void OffsetsAreIndicesIntoTheText(Gpt2Engine engine) {
    // The tiny vocabulary spells these characters byte by byte.
    Scores scores = engine.Score(new ScoreRequest { Text = "é😀1", Bos = true });
    Check(scores.Offsets.SequenceEqual(new[] { 0, 0, 0, 1, 1, 1, 1, 3, 4 }));
    scores = engine.Score(new ScoreRequest { Tokens = scores.Tokens.Skip(1).Take(4).ToArray() });
    Check(scores.Text == "é\uFFFD" && scores.Offsets.Last() == scores.Text.Length);
    Check(engine.Score(new ScoreRequest { Text = "" }).Text == "");
  }

  public static void AStreamHoldsTheEngineOnlyUntilItsRequestEnds(Gpt2Engine engine) {
    string expected = Say(engine);
    IEnumerator<Gpt2Event> abandoned = engine.Stream(Ask()).GetEnumerator();
    Check(abandoned.MoveNext());
    Refused(() => engine.Submit(Ask()), ErrorCode.Busy, "Stream");
    Drain(engine);
    engine.Submit(Ask());
    abandoned.Dispose();
    Check(TextOf(Drain(engine)) == expected);

    foreach (Gpt2Event next in engine.Stream(Ask())) {
      if (next.Last) engine.Submit(Ask());
    }
    Check(TextOf(Drain(engine)) == expected);
  }

  public static void AnotherThreadMayDisposeDuringSteps(Gpt2Engine engine) {
    for (int round = 0; round < 40; ++round) {
      var stepped = new Gpt2Engine(Tests.Converted, new Options { Threads = 1 });
      var started = new ManualResetEventSlim();
      Task worker = Task.Run(() => Throws<ObjectDisposedException>(() => {
        for (;; started.Set()) {
          stepped.Submit(new Request { Prompt = "a", Logprobs = 256, MaxTokens = 4 });
          Check(Drain(stepped).All(e => e.Error == null && e.UserData == null));
        }
      }));
      Check(started.Wait(60000));
      Thread.SpinWait(round * 5000);
      stepped.Dispose();
      worker.Wait();
    }
  }

  public static void EnginesOnThreeThreadsShareAModel(Gpt2Engine engine) {
    Gpt2Engine[] engines;
    using (var model = new Gpt2Model(Tests.Folder)) {
      Check(model.Plan.TotalBytes == Plan.ForModel(Tests.Folder).TotalBytes);
      engines = Enumerable.Range(0, 3).Select(i => new Gpt2Engine(model)).ToArray();
      Check(engines[0].Plan.TotalBytes == Plan.ForEngine(model).TotalBytes);
    }
    string expected = Say(engine);
    Parallel.ForEach(engines, shared => {
      using (shared) Check(Say(shared) == expected);
    });
    Check(engine.Plan.TotalBytes == Plan.ForEngine(Tests.Folder).TotalBytes);
    Check(!Plan.ForEngine(Tests.Folder, new Options { Memory = 1000 }).Fits);
  }

  public static void AModelOpensFromBytesAndStreams(Gpt2Engine engine) {
    string expected = Say(engine);
    byte[] bytes = File.ReadAllBytes(Tests.Converted);
    var packed = new MemoryStream();
    using (var packer = new DeflateStream(packed, CompressionMode.Compress, true)) {
      packer.Write(bytes, 0, bytes.Length);
    }
    packed.Position = 0;
    var oneWay = new ModelFile(new DeflateStream(packed, CompressionMode.Decompress), bytes.Length);
    var behindAHeader = new MemoryStream(new byte[5].Concat(bytes).ToArray()) { Position = 5 };
    foreach (var file in new[] { new ModelFile(bytes), new ModelFile(behindAHeader), oneWay }) {
      using (var opened = new Gpt2Engine(file)) Check(Say(opened) == expected);
    }
    Throws<IOException>(() => new Gpt2Model(oneWay));
    Throws<EndOfStreamException>(
        () => new Gpt2Model(new ModelFile(new MemoryStream(bytes, 0, 9999), bytes.Length)));

    ModelFile[] files = Array.ConvertAll(Directory.GetFiles(Tests.Folder), path =>
        new ModelFile(File.ReadAllBytes(path), Path.GetFileName(path)));
    using (var model = new Gpt2Model(files))
    using (var opened = new Gpt2Engine(model))
    using (var tokenizer = new Tokenizer(files)) {
      Check(Say(opened) == expected && tokenizer.Size == EndOfText + 1);
      Check(Plan.ForModel(files).Fits && Plan.ForEngine(files).KvBytes == engine.Plan.KvBytes);
    }
  }

  public static void ATokenizerStandsAlone(Gpt2Engine engine) {
    using (var tokenizer = new Tokenizer(Tests.Folder)) {
      Check(tokenizer.StartToken == EndOfText && tokenizer.EndTokens.Single() == EndOfText);
      Check(tokenizer.Bytes(TokenOf('x')).Single() == 'x' && tokenizer.Bytes(-1).Length == 0);
      Check(tokenizer.Encode("<|endoftext|>").Single() == EndOfText);
      Check(tokenizer.Encode("<|endoftext|>", specialTokens: false).Length > 5);
      foreach (string text in new[] { "", "«Привет»\0😀" }) {
        Check(tokenizer.Decode(tokenizer.Encode(text)) == text);
      }
    }
  }

  public static void ATextFitsItsGrammar(Gpt2Engine engine) {
    using (Tokenizer tokenizer = engine.OpenTokenizer())
    using (var compiler = new GrammarCompiler(tokenizer)) {
      var request = new Request { Prompt = "a", Constraint = compiler.FromRegex("[0-9]{4}é") };
      Check(compiler.MemoryBytes > 0 && request.Constraint.MemoryBytes > 0);
      engine.Submit(request);
      request.Constraint.Dispose();
      Check(System.Text.RegularExpressions.Regex.IsMatch(TextOf(Drain(engine)), "^[0-9]{4}é$"));
      Throws<ObjectDisposedException>(() => engine.Submit(request));
      request.Constraint = compiler.FromJsonSchema("{\"const\": [1, true]}");
      Check(Say(engine, request) == "[1, true]");
      request.Constraint = compiler.FromGbnf("root ::= \"yes\"");
      Check(Say(engine, request) == "yes");
      Refused(() => compiler.FromRegex("a(?=b)"), ErrorCode.InvalidInput, "look");
    }
  }

  public static void BadInputIsRefusedByName(Gpt2Engine engine) {
    Refused(() => new Gpt2Engine("нигде"), ErrorCode.BadModel, "нигде");
    Refused(() => new Gpt2Engine((string)null), ErrorCode.InvalidInput, "`path`");
    Refused(() => new Gpt2Model(Tests.Folder, new Options { Memory = 1 }), ErrorCode.OutOfMemory,
            "`memory");
    Refused(() => engine.Submit(new Request { TopK = -1 }), ErrorCode.InvalidInput, "top_k");
    Refused(() => engine.Submit(new Request { Seed = ulong.MaxValue }), ErrorCode.InvalidInput,
            "`Seed`");
    Throws<ArgumentException>(
        () => new ModelFile(new DeflateStream(new MemoryStream(), CompressionMode.Decompress)));
    Refused(() => engine.Submit(Ask("a\0b")), ErrorCode.InvalidInput, "`Prompt`");
    Refused(() => engine.Submit(new Request { Stop = new string[1] }), ErrorCode.InvalidInput,
            "`stop`");
    engine.Dispose();
    engine.Cancel(1);
    Throws<ObjectDisposedException>(() => engine.Step(Frame));
  }

  public static void AnExceptionInACallbackReachesTheCaller(Gpt2Engine engine) {
    var thrown = new FormatException();
    Request request = Ask();
    request.OnLogits = (inView, logits) => { throw thrown; };
    Check(Throws<Gpt2Exception>(() => Say(engine, request)).InnerException == thrown);
    Throws<FormatException>(
        () => new Gpt2Engine(Tests.Folder, new Options { OnProgress = done => { throw thrown; } }));
    Refused(() => new Gpt2Model(Tests.Folder, new Options { OnProgress = done => false }),
            ErrorCode.Cancelled, "cancelled");

    var options = new Options {
      OnLog = (level, message) => { if (message.Contains("ends in a space")) throw thrown; },
    };
    using (var logging = new Gpt2Engine(Tests.Folder, options)) {
      GC.Collect();
      Check(Throws<Gpt2Exception>(() => logging.Submit(Ask("a "))).InnerException == thrown);
      Check(Drain(logging).Single().Finish == Finish.Cancelled && Say(logging) == Say(engine));
    }
  }

  public static void ACallbackMayStepAndDispose(Gpt2Engine engine) {
    Request request = Ask("1");
    request.MaxTokens = 4;
    request.OnLogits = (inView, logits) => {
      Check(engine.Step().Length == 0);
      logits[inView.ToArray().Last() + 1] = 1000;
    };
    Check(Say(engine, request) == "2345");
    int calls = 0;
    request.OnLogits = (inView, logits) => {
      ++calls;
      engine.Dispose();
    };
    engine.Submit(request);
    Check(engine.Step(TimeSpan.MaxValue).Length == 0 && engine.Idle && calls == 1);
  }

  public static void AForgottenEngineIsCollected(Gpt2Engine engine) {
    WeakReference forgotten = null;
    // On a thread of its own, since Mono's collector takes stale words on a stack for references.
    var thread = new Thread(() => {
      var opened = new Gpt2Engine(Tests.Folder);
      opened.Submit(new Request { UserData = opened });
      forgotten = new WeakReference(opened);
    });
    thread.Start();
    thread.Join();
    GC.Collect();
    GC.WaitForPendingFinalizers();
    Check(!forgotten.IsAlive);
  }
}
