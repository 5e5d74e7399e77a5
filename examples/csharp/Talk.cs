// libgpt2 from C#, as a Unity game calls it: a request, then 2 ms of each frame.
//
//   mcs Talk.cs && LD_LIBRARY_PATH=PREFIX/lib mono Talk.exe MODEL "The old map showed"
using System;
using System.Runtime.InteropServices;
using System.Text;

public sealed class Gpt2 : IDisposable {
  public Gpt2(string model, ulong memory, int batchSize) {
    gpt2_init_options(out Options options, (UIntPtr)Marshal.SizeOf<Options>());
    options.memory = memory;
    options.batchSize = batchSize;
    options.onLog = Marshal.GetFunctionPointerForDelegate(logCallback);
    Check(gpt2_open(model, ref options, out engine));
  }

  public bool Idle => gpt2_idle(engine) != 0;

  public ulong Submit(string prompt, int maxTokens, ulong seed) {
    gpt2_init_request(out Request request, (UIntPtr)Marshal.SizeOf<Request>());
    request.prompt = prompt;
    request.maxTokens = maxTokens;
    request.seed = seed;
    Check(gpt2_submit(engine, ref request, out ulong id));
    return id;
  }

  public void Cancel(ulong request) => gpt2_cancel(engine, request);

  // Gives each event's request, its new text, and whether it is the request's last.
  public void Step(long microseconds, Action<ulong, string, bool> onEvent) {
    // If onEvent threw in the last frame, a step would drop the events that it left unread.
    ReadEvents(onEvent);
    gpt2_step(engine, microseconds);
    ReadEvents(onEvent);
  }

  void ReadEvents(Action<ulong, string, bool> onEvent) {
    for (IntPtr next; (next = gpt2_next_event(engine)) != IntPtr.Zero;) {
      var e = Marshal.PtrToStructure<Event>(next);
      if (e.error != IntPtr.Zero) Log(MessageOf(e.error));
      onEvent(e.request, Marshal.PtrToStringUTF8(e.text, (int)e.textSize), e.finish != 0);
    }
  }

  // Frees the model and its threads. In Unity, call it from OnDestroy.
  public void Dispose() {
    gpt2_close(engine);
    engine = IntPtr.Zero;
  }

  public static Action<string> Log = Console.Error.WriteLine;  // In Unity, Debug.Log.

  IntPtr engine;
  // Static, so that the collector keeps it while the library may call it.
  static readonly LogCallback logCallback = OnLog;

#if ENABLE_IL2CPP
  [AOT.MonoPInvokeCallback(typeof(LogCallback))]
#endif
  static void OnLog(IntPtr userData, int level, IntPtr message) {
    const int info = 1;
    if (level >= info) Log(Marshal.PtrToStringUTF8(message));
  }

  static string MessageOf(IntPtr error) =>
      Marshal.PtrToStringUTF8(Marshal.PtrToStructure<Error>(error).message);

  static void Check(IntPtr error) {
    if (error == IntPtr.Zero) return;
    string message = MessageOf(error);
    gpt2_free_error(error);
    throw new InvalidOperationException(message);
  }

  // The leading fields of the structs in gpt2.h. Add more in order, up to a blank line there.
  [StructLayout(LayoutKind.Sequential)]
  struct Options {
    public UIntPtr structSize;
    public ulong memory;
    public int batchSize, context, threads, precision;
    public IntPtr userData, onLog, onProgress, tokenizer;
  }

  [StructLayout(LayoutKind.Sequential)]
  struct Request {
    public UIntPtr structSize;
    [MarshalAs(UnmanagedType.LPUTF8Str)] public string prompt;
    public ulong seed;
    public int maxTokens;
    public float temperature;
    public IntPtr stop;
    public UIntPtr stopCount;
  }

  [StructLayout(LayoutKind.Sequential)]
  struct Event {
    public UIntPtr structSize;
    public ulong request;
    public IntPtr text;
    public UIntPtr textSize;
    public int sample, finish;
    public IntPtr error;
  }

  [StructLayout(LayoutKind.Sequential)]
  struct Error {
    public int code;
    public IntPtr message;
  }

  const CallingConvention C = CallingConvention.Cdecl;

  [UnmanagedFunctionPointer(C)]
  delegate void LogCallback(IntPtr userData, int level, IntPtr message);

  [DllImport("gpt2", CallingConvention = C)]
  static extern void gpt2_init_options(out Options options, UIntPtr size);
  [DllImport("gpt2", CallingConvention = C)]
  static extern void gpt2_init_request(out Request request, UIntPtr size);
  [DllImport("gpt2", CallingConvention = C)]
  static extern IntPtr gpt2_open(
      [MarshalAs(UnmanagedType.LPUTF8Str)] string path, ref Options options, out IntPtr engine);
  [DllImport("gpt2", CallingConvention = C)]
  static extern void gpt2_close(IntPtr engine);
  [DllImport("gpt2", CallingConvention = C)]
  static extern IntPtr gpt2_submit(IntPtr engine, ref Request request, out ulong id);
  [DllImport("gpt2", CallingConvention = C)]
  static extern void gpt2_cancel(IntPtr engine, ulong id);
  [DllImport("gpt2", CallingConvention = C)]
  static extern void gpt2_step(IntPtr engine, long microseconds);
  [DllImport("gpt2", CallingConvention = C)]
  static extern IntPtr gpt2_next_event(IntPtr engine);
  [DllImport("gpt2", CallingConvention = C)]
  static extern int gpt2_idle(IntPtr engine);
  [DllImport("gpt2", CallingConvention = C)]
  static extern void gpt2_free_error(IntPtr error);
}

static class Talk {
  static int Main(string[] arguments) {
    if (arguments.Length != 2) {
      Console.Error.WriteLine("usage: Talk.exe MODEL PROMPT");
      return 2;
    }
    Console.OutputEncoding = new UTF8Encoding();
    try {
      using (var gpt2 = new Gpt2(arguments[0], memory: 256 << 20, batchSize: 1)) {
        gpt2.Submit(arguments[1], maxTokens: 40, seed: 7);
        // In a game, this step is in Update.
        while (!gpt2.Idle) gpt2.Step(2000, (request, text, last) => Console.Write(text));
      }
      Console.WriteLine();
      return 0;
    } catch (InvalidOperationException error) {
      Console.Error.WriteLine("error: " + error.Message);
      return 1;
    }
  }
}
