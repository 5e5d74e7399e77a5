// Models and engines. Their names have a prefix because Godot has an Engine, and Unity an Event.
using System;
using System.Collections.Generic;

namespace LibGpt2 {

/// <summary>Weights and a tokenizer, for any number of engines on any threads. They keep it in
/// memory after it is disposed of.</summary>
public sealed class Gpt2Model : IDisposable {
  internal readonly ModelHandle Handle;

  public unsafe Gpt2Model(string path, Options options = null)
      : this(options, (Arguments call, gpt2_options* native, out ModelHandle model) =>
          Native.gpt2_open_model(call.Text(path, nameof(path)), native, out model)) {}

  public Gpt2Model(ModelFile file, Options options = null) : this(new[] { file }, options) {}

  public unsafe Gpt2Model(ModelFile[] files, Options options = null)
      : this(options, (Arguments call, gpt2_options* native, out ModelHandle model) =>
          Native.gpt2_open_model_files(ModelFile.ToNative(files, call), Arguments.Count(files),
                                       native, out model)) {}

  unsafe Gpt2Model(Options options, Opener<ModelHandle> open) {
    using (var call = new Arguments()) {
      gpt2_options native = Options.ToNative(options, call);
      try {
        call.Check(open(call, &native, out Handle));
        Results.Check(Native.gpt2_plan_of_model(Handle, out IntPtr plan));
        Plan = new Plan(plan);
      } catch {
        Handle?.Dispose();
        throw;
      }
    }
  }

  public Plan Plan { get; }

  /// <summary>A new object, to be disposed of, on the vocabulary that is in memory.</summary>
  public Tokenizer OpenTokenizer() {
    Results.Check(Native.gpt2_tokenizer_of_model(Handle, out TokenizerHandle tokenizer));
    return new Tokenizer(tokenizer);
  }

  public void Dispose() => Handle.Dispose();
}

/// <summary>Runs requests. One thread drives it at a time. Cancel and Dispose work from any.
/// </summary>
public sealed class Gpt2Engine : IDisposable {
  readonly EngineHandle handle;
  readonly CallbackTarget log;
  volatile bool disposed;
  int calls;       // Those under way that may run a callback.
  ulong streamed;  // The latest request, if Stream or Score made it. Else 0.

  /// <summary>While it stays the same, a saved seed gives the same text on every CPU.</summary>
  public static int NumericsVersion => Native.gpt2_numerics_version();

  /// <summary>An engine on a shared model. Options.Memory bounds what it adds.</summary>
  public unsafe Gpt2Engine(Gpt2Model model, Options options = null)
      : this(options, (Arguments call, gpt2_options* native, out EngineHandle engine) =>
          Native.gpt2_open_on_model(model.Handle, native, out engine)) {}

  /// <summary>An engine with a model of its own.</summary>
  public unsafe Gpt2Engine(string path, Options options = null)
      : this(options, (Arguments call, gpt2_options* native, out EngineHandle engine) =>
          Native.gpt2_open(call.Text(path, nameof(path)), native, out engine)) {}

  public Gpt2Engine(ModelFile file, Options options = null) : this(new[] { file }, options) {}

  public unsafe Gpt2Engine(ModelFile[] files, Options options = null)
      : this(options, (Arguments call, gpt2_options* native, out EngineHandle engine) =>
          Native.gpt2_open_files(ModelFile.ToNative(files, call), Arguments.Count(files), native,
                                 out engine)) {}

  unsafe Gpt2Engine(Options options, Opener<EngineHandle> open) {
    using (var call = new Arguments()) {
      gpt2_options native = Options.ToNative(options, call);
      try {
        call.Check(open(call, &native, out handle));
        log = CallbackTarget.At(native.user_data);
        call.Targets.MoveTo(handle.Targets, native.user_data);
        Results.Check(Native.gpt2_plan_of_engine(handle, out IntPtr plan));
        Plan = new Plan(plan);
      } catch {
        handle?.Dispose();
        throw;
      }
    }
  }

  public Plan Plan { get; }

  /// <summary>True when every request has had its last event, and after Dispose.</summary>
  public bool Idle {
    get {
      try {
        return disposed || Native.gpt2_idle(handle) != 0;
      } catch (ObjectDisposedException) {
        return true;  // Another thread has just disposed of the engine.
      }
    }
  }

  /// <summary>A new object, to be disposed of, on the vocabulary that is in memory.</summary>
  public Tokenizer OpenTokenizer() {
    Results.Check(Native.gpt2_tokenizer_of_engine(handle, out TokenizerHandle tokenizer));
    return new Tokenizer(tokenizer);
  }

  /// <summary>Queues a request for Step to work on, and returns its id.</summary>
  public unsafe ulong Submit(Request request) {
    using (new Use(this))
    using (Arguments call = BeginSubmit(request)) {
      gpt2_request native = request.ToNative(call);
      IntPtr error = Native.gpt2_submit(handle, &native, out ulong id);
      return EndSubmit(call, error, id, native.user_data);
    }
  }

  public unsafe ulong Submit(ScoreRequest request) {
    using (new Use(this))
    using (Arguments call = BeginSubmit(request)) {
      gpt2_score_request native = request.ToNative(call);
      IntPtr error = Native.gpt2_submit_score(handle, &native, out ulong id);
      return EndSubmit(call, error, id, native.user_data);
    }
  }

  /// <summary>Its unfinished samples end with Finish.Cancelled in the next steps.</summary>
  public void Cancel(ulong request) {
    try {
      if (!disposed) Native.gpt2_cancel(handle, request);
    } catch (ObjectDisposedException) {
      // Another thread has just disposed of the engine, which ended the request.
    }
  }

  /// <summary>Works for at most so long, even if that ends in the middle of a token. Without an
  /// event it allocates nothing. Inside a callback of this engine it does nothing.</summary>
  public Gpt2Event[] Step(TimeSpan time) {
    using (new Use(this)) {
      Native.gpt2_step(handle, time.Ticks / 10);
      return ReadEvents();
    }
  }

  /// <summary>Works until there is an event, or nothing left to do.</summary>
  public Gpt2Event[] Step() {
    using (new Use(this)) {
      Native.gpt2_step_until_event(handle);
      return ReadEvents();
    }
  }

  /// <summary>Generates as it is read, on an idle engine. Leaving the loop cancels the request, and
  /// a sample's error is thrown.</summary>
  public IEnumerable<Gpt2Event> Stream(Request request) => RunAlone(() => Submit(request));

  /// <summary>Scores a text to its end, on an idle engine.</summary>
  public Scores Score(ScoreRequest request) {
    foreach (Gpt2Event last in RunAlone(() => Submit(request))) {
      if (last.Scores != null) return last.Scores;
    }
    throw new Gpt2Exception(ErrorCode.Cancelled, "the request was cancelled");
  }

  /// <summary>Drops whatever is running, and frees the engine's memory and threads. If a call is
  /// under way, on any thread, they are freed when it returns.</summary>
  public void Dispose() {
    disposed = true;
    handle.Targets.Silenced = true;
    handle.Dispose();
  }

  /// Keeps the native engine, its events and its callbacks' targets alive for one call.
  struct Use : IDisposable {
    readonly Gpt2Engine engine;

    public Use(Gpt2Engine engine) {
      if (engine.disposed) throw new ObjectDisposedException(nameof(Gpt2Engine));
      bool held = false;
      engine.handle.DangerousAddRef(ref held);
      this.engine = engine;
      ++engine.calls;
    }

    public void Dispose() {
      --engine.calls;
      engine.handle.DangerousRelease();
    }
  }

  Arguments BeginSubmit(object request) {
    if (request == null) throw new ArgumentNullException(nameof(request));
    if (streamed != 0 && !Idle) {
      throw new Gpt2Exception(ErrorCode.Busy,
                              "a Stream or Score is under way; read it to its end, dispose of " +
                              "its enumerator, or step until the engine is idle");
    }
    streamed = 0;
    return new Arguments();
  }

  ulong EndSubmit(Arguments call, IntPtr error, ulong id, IntPtr userData) {
    Exception fromLog = log.Failure;
    log.Failure = null;
    Results.Check(error);
    call.Targets.MoveTo(handle.Targets, userData);
    if (fromLog == null) return id;
    Cancel(id);
    throw new Gpt2Exception(ErrorCode.Internal, "`OnLog` threw, so the request is cancelled",
                            fromLog);
  }

  unsafe Gpt2Event[] ReadEvents() {
    List<Gpt2Event> events = null;
    for (gpt2_event* next; !disposed && (next = Native.gpt2_next_event(handle)) != null;) {
      events = events ?? new List<Gpt2Event>();
      events.Add(new Gpt2Event(next));
      if (next->last != 0) handle.Targets.Remove(next->user_data);
    }
    return events?.ToArray() ?? Array.Empty<Gpt2Event>();
  }

  IEnumerable<Gpt2Event> RunAlone(Func<ulong> submit) {
    if (!Idle || calls > 0) {
      throw new Gpt2Exception(ErrorCode.Busy,
                              "submitted requests are still running, and their events would be " +
                              "lost; step until the engine is idle, or submit this request too");
    }
    ulong id = streamed = submit();
    try {
      while (streamed == id && !Idle) {
        foreach (Gpt2Event next in Step()) {
          if (next.Error != null) throw next.Error;
          yield return next;
        }
      }
    } finally {
      Cancel(id);
      while (streamed == id && !Idle && calls == 0) Step();
    }
  }
}

}
