// How a model or an engine is set up, where its files are, and the memory that it takes.
using System;
using System.IO;
using System.Runtime.InteropServices;

namespace LibGpt2 {

public enum Precision { Int8, F16, F32, Automatic }
public enum Device { Cpu, Cuda, Automatic }
public enum LogLevel { Debug, Info, Warning }

public sealed class Options {
  /// <summary>The budget in bytes. 0 takes what the batch needs.</summary>
  public ulong Memory;
  /// <summary>Most samples and texts in flight. The others wait their turn.</summary>
  public int BatchSize = 1;
  /// <summary>Tokens kept for each request. 0 is the model's own limit.</summary>
  public int Context;
  /// <summary>The caller's included. 0 is the usable physical cores, up to 8.</summary>
  public int Threads;
  public Precision Precision = Precision.Automatic;
  public Device Device = Device.Cpu;
  public int? Gpu;
  public bool Cudnn;
  /// <summary>Where the vocabulary is, if not with the model.</summary>
  public string Tokenizer;
  /// <summary>A LoRA adapter's base, if not the one that it names.</summary>
  public string Base;
  /// <summary>Room in the prefix cache for texts that have ended.</summary>
  public int CacheTokens;
  public bool Draft = true;
  public Action<LogLevel, string> OnLog;
  /// <summary>Gets the share of the load that is done, from 0 to 1. False cancels.</summary>
  public Func<double, bool> OnProgress;

  internal static unsafe gpt2_options ToNative(Options given, Arguments call) {
    var from = given == null ? new Options() : (Options)given.MemberwiseClone();
    return new gpt2_options {
      struct_size = (IntPtr)sizeof(gpt2_options),
      memory = from.Memory,
      batch_size = from.BatchSize,
      context = from.Context,
      threads = from.Threads,
      precision = from.Precision,
      user_data = call.Targets.Add(from),
      on_log = from.OnLog == null ? IntPtr.Zero : Callbacks.Log,
      on_progress = from.OnProgress == null ? IntPtr.Zero : Callbacks.Progress,
      tokenizer = call.Text(from.Tokenizer, nameof(Tokenizer)),
      device = from.Device,
      gpu = from.Gpu ?? -1,
      cudnn = Arguments.Flag(from.Cudnn),
      cache_tokens = from.CacheTokens,
      draft = Arguments.Flag(from.Draft),
      @base = call.Text(from.Base, nameof(Base)),
    };
  }
}

/// <summary>A file that the game holds. A model is one file that `convert` wrote, under any name,
/// or the files of its folder, under theirs.</summary>
public sealed class ModelFile {
  const string DefaultName = "model.safetensors";
  readonly string name;
  readonly byte[] bytes;
  readonly Stream stream;
  readonly long size;
  readonly long start;
  long position;
  byte[] buffer;

  public ModelFile(byte[] bytes, string name = DefaultName) {
    this.bytes = bytes ?? throw new ArgumentNullException(nameof(bytes));
    this.name = name;
    size = bytes.LongLength;
  }

  /// <summary>The rest of a stream that can seek. The stream is left open.</summary>
  public ModelFile(Stream stream, string name = DefaultName)
      : this(stream, SizeOfRest(stream), name) {}

  /// <summary>The next `size` bytes of a stream. One that cannot seek, such as an entry of a zip
  /// archive, serves to open a converted file once.</summary>
  public ModelFile(Stream stream, long size, string name = DefaultName) {
    this.stream = stream ?? throw new ArgumentNullException(nameof(stream));
    this.size = size >= 0 ? size : throw new ArgumentOutOfRangeException(nameof(size));
    this.name = name;
    start = stream.CanSeek ? stream.Position : 0;
  }

  static long SizeOfRest(Stream stream) {
    if (stream == null) throw new ArgumentNullException(nameof(stream));
    if (stream.CanSeek) return stream.Length - stream.Position;
    throw new ArgumentException("the stream cannot seek, so give its size too", nameof(stream));
  }

  internal static IntPtr ToNative(ModelFile[] files, Arguments call) =>
      call.Pin(Array.ConvertAll(files, file => new gpt2_file {
        name = call.Text(file.name, nameof(name)),
        size = (ulong)file.size,
        bytes = call.Pin(file.bytes),
        read = file.stream == null ? IntPtr.Zero : Callbacks.Read,
        user_data = call.Targets.Add(file),
      }));

  internal void Read(long offset, IntPtr into, long count) {
    if (stream.CanSeek) {
      stream.Position = start + offset;
      position = offset;
    } else if (offset < position) {
      throw new IOException($"{name} is not read from front to back, and its stream cannot seek; " +
                            "convert the model, or give its bytes");
    }
    while (position < offset) ReadSome(offset - position);
    for (long done = 0; done < count;) {
      int got = ReadSome(count - done);
      Marshal.Copy(buffer, 0, (IntPtr)((long)into + done), got);
      done += got;
    }
  }

  int ReadSome(long most) {
    buffer = buffer ?? new byte[1 << 16];
    int got = stream.Read(buffer, 0, (int)Math.Min(most, buffer.Length));
    if (got == 0) throw new EndOfStreamException($"{name} ends after {position} of {size} bytes");
    position += got;
    return got;
  }
}

public struct ModelShape {
  public int Layers, Heads, Width, InnerWidth, Vocabulary, Positions;
}

/// <summary>The memory that a model or an engine takes, and its chosen settings.</summary>
public sealed class Plan {
  public readonly bool Fits;
  /// <summary>Empty if it fits. Else the numbers, and settings that would fit.</summary>
  public readonly string Refusal;
  public readonly string Device;
  public readonly int BatchSize, Context, Threads, CacheTokens;
  public readonly Precision Precision;
  public readonly bool Draft;
  public readonly ModelShape Model;
  public readonly ulong TotalBytes, WeightsBytes, KvBytes, ScratchBytes, OtherBytes, MinimumBytes;
  public readonly ulong FreeBytes, HostBytes, DriverBytes, QueueBytes;

  /// Frees the library's plan.
  internal unsafe Plan(IntPtr owned) {
    gpt2_plan plan = *(gpt2_plan*)owned;
    Refusal = Results.Text(plan.refusal);
    Device = Results.Text(plan.device);
    Native.gpt2_free_plan(owned);
    Fits = plan.fits != 0;
    BatchSize = plan.batch_size;
    Context = plan.context;
    Threads = plan.threads;
    CacheTokens = plan.cache_tokens;
    Precision = plan.precision;
    Draft = plan.draft != 0;
    Model = plan.model;
    TotalBytes = plan.total_bytes;
    WeightsBytes = plan.weights_bytes;
    KvBytes = plan.kv_bytes;
    ScratchBytes = plan.scratch_bytes;
    OtherBytes = plan.other_bytes;
    MinimumBytes = plan.minimum_bytes;
    FreeBytes = plan.free_bytes;
    HostBytes = plan.host_bytes;
    DriverBytes = plan.driver_bytes;
    QueueBytes = plan.queue_bytes;
  }

  /// <summary>What the constructor with the same arguments would take, from the headers.</summary>
  public static unsafe Plan ForEngine(string path, Options options = null) =>
      Make(options, (Arguments call, gpt2_options* native, out IntPtr plan) =>
          Native.gpt2_plan_engine(call.Text(path, nameof(path)), native, out plan));

  public static unsafe Plan ForEngine(ModelFile[] files, Options options = null) =>
      Make(options, (Arguments call, gpt2_options* native, out IntPtr plan) =>
          Native.gpt2_plan_engine_files(ModelFile.ToNative(files, call), Arguments.Count(files),
                                        native, out plan));

  public static unsafe Plan ForEngine(Gpt2Model model, Options options = null) =>
      Make(options, (Arguments call, gpt2_options* native, out IntPtr plan) =>
          Native.gpt2_plan_on_model(model.Handle, native, out plan));

  public static unsafe Plan ForModel(string path, Options options = null) =>
      Make(options, (Arguments call, gpt2_options* native, out IntPtr plan) =>
          Native.gpt2_plan_model(call.Text(path, nameof(path)), native, out plan));

  public static unsafe Plan ForModel(ModelFile[] files, Options options = null) =>
      Make(options, (Arguments call, gpt2_options* native, out IntPtr plan) =>
          Native.gpt2_plan_model_files(ModelFile.ToNative(files, call), Arguments.Count(files),
                                       native, out plan));

  static unsafe Plan Make(Options options, Opener<IntPtr> planner) {
    using (var call = new Arguments()) {
      gpt2_options native = Options.ToNative(options, call);
      IntPtr error = planner(call, &native, out IntPtr owned);
      Plan plan = owned == IntPtr.Zero ? null : new Plan(owned);
      call.Check(error);
      return plan;
    }
  }
}

/// A function of the library that takes options, and gives a T or an error.
unsafe delegate IntPtr Opener<T>(Arguments call, gpt2_options* options, out T opened);

}
