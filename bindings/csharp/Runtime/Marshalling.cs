// How strings, arrays, errors and callbacks cross between C# and the library.
using System;
using System.Collections.Generic;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;
using System.Text;

namespace LibGpt2 {

/// Keeps the arguments of one call in place.
sealed class Arguments : IDisposable {
  readonly List<GCHandle> pins = new List<GCHandle>();
  readonly List<SafeHandle> handles = new List<SafeHandle>();
  public readonly CallbackTargets Targets = new CallbackTargets();

  public static IntPtr Count(Array items) => (IntPtr)(items?.Length ?? 0);
  public static int Flag(bool value) => value ? 1 : 0;

  public IntPtr Pin(Array items) {
    if (items == null) return IntPtr.Zero;
    pins.Add(GCHandle.Alloc(items, GCHandleType.Pinned));
    return pins[pins.Count - 1].AddrOfPinnedObject();
  }

  public IntPtr Text(string text, string name) {
    if (text == null) return IntPtr.Zero;
    if (text.IndexOf('\0') >= 0) {
      throw new Gpt2Exception(ErrorCode.InvalidInput,
                              $"`{name}` holds the character U+0000, which would cut it short");
    }
    return Pin(Encoding.UTF8.GetBytes(text + '\0'));
  }

  public IntPtr Texts(string[] texts, string name) =>
      texts == null ? IntPtr.Zero : Pin(Array.ConvertAll(texts, text => Text(text, name)));

  public IntPtr Hold(SafeHandle handle) {
    if (handle == null) return IntPtr.Zero;
    bool held = false;
    handle.DangerousAddRef(ref held);
    handles.Add(handle);
    return handle.DangerousGetHandle();
  }

  /// Throws the call's error. An exception from a callback comes first, since it was the cause.
  public void Check(IntPtr error) {
    Gpt2Exception refusal = Results.Take(error);
    Targets.Rethrow();
    if (refusal != null) throw refusal;
  }

  public void Dispose() {
    foreach (GCHandle pin in pins) pin.Free();
    foreach (SafeHandle handle in handles) handle.DangerousRelease();
    Targets.Dispose();
  }
}

/// Copies out what the library gives.
static unsafe class Results {
  public static string Text(IntPtr text) => Marshal.PtrToStringUTF8(text);
  public static string Text(IntPtr text, IntPtr size) =>
      Encoding.UTF8.GetString((byte*)text, (int)size);

  public static T[] Copy<T>(IntPtr items, IntPtr count) where T : struct =>
      count == IntPtr.Zero || items == IntPtr.Zero
          ? Array.Empty<T>()
          : new ReadOnlySpan<T>((void*)items, (int)count).ToArray();

  public static Gpt2Exception Error(IntPtr error, Exception cause = null) {
    if (error == IntPtr.Zero) return null;
    var native = (gpt2_error*)error;
    return new Gpt2Exception(native->code, Text(native->message), cause);
  }

  /// Frees the error too.
  public static Gpt2Exception Take(IntPtr error) {
    Gpt2Exception taken = Error(error);
    Native.gpt2_free_error(error);
    return taken;
  }

  public static void Check(IntPtr error) {
    if (error != IntPtr.Zero) throw Take(error);
  }
}

/// What a `user_data` pointer stands for.
sealed class CallbackTarget {
  public object Value;
  public Exception Failure;  // The first that its callback threw.
  public CallbackTargets Owner;

  public static CallbackTarget At(IntPtr userData) =>
      (CallbackTarget)GCHandle.FromIntPtr(userData).Target;
}

/// Owns targets. Their pointers are weak, so a callback that refers to its engine does not keep
/// that alive.
sealed class CallbackTargets : IDisposable {
  readonly Dictionary<IntPtr, CallbackTarget> targets = new Dictionary<IntPtr, CallbackTarget>();

  /// Set when the engine is disposed of. A step that is under way then calls no more OnLogits.
  public volatile bool Silenced;

  public IntPtr Add(object value) {
    var target = new CallbackTarget { Value = value, Owner = this };
    IntPtr userData = GCHandle.ToIntPtr(GCHandle.Alloc(target, GCHandleType.Weak));
    targets.Add(userData, target);
    return userData;
  }

  public void Remove(IntPtr userData) {
    if (targets.Remove(userData)) GCHandle.FromIntPtr(userData).Free();
  }

  public void MoveTo(CallbackTargets owner, IntPtr userData) {
    targets[userData].Owner = owner;
    owner.targets.Add(userData, targets[userData]);
    targets.Remove(userData);
  }

  public void Rethrow() {
    foreach (CallbackTarget target in targets.Values) {
      if (target.Failure != null) ExceptionDispatchInfo.Capture(target.Failure).Throw();
    }
  }

  public void Dispose() {
    foreach (IntPtr userData in targets.Keys) GCHandle.FromIntPtr(userData).Free();
    targets.Clear();
  }
}

/// IL2CPP finds this attribute by its name, so the package needs no reference to Unity.
[AttributeUsage(AttributeTargets.Method)]
sealed class MonoPInvokeCallbackAttribute : Attribute {
  public MonoPInvokeCallbackAttribute(Type signature) {}
}

/// All that the library calls. Each is static, as IL2CPP requires, and lets no exception out.
static unsafe class Callbacks {
  [UnmanagedFunctionPointer(Native.C)]
  delegate void LogFunction(IntPtr userData, LogLevel level, IntPtr message);
  [UnmanagedFunctionPointer(Native.C)]
  delegate int ProgressFunction(IntPtr userData, double done);
  [UnmanagedFunctionPointer(Native.C)]
  delegate int ReadFunction(IntPtr userData, ulong offset, IntPtr into, IntPtr size);
  [UnmanagedFunctionPointer(Native.C)]
  delegate int LogitsFunction(IntPtr userData, IntPtr inView, IntPtr tokens, IntPtr logits,
                              IntPtr count);
  [UnmanagedFunctionPointer(Native.C)]
  delegate int ScoreLogitsFunction(IntPtr userData, IntPtr position, IntPtr logits, IntPtr count);

  // The collector must not take a delegate that the library may call.
  static readonly List<Delegate> kept = new List<Delegate>();
  public static readonly IntPtr Log = Keep<LogFunction>(OnLog);
  public static readonly IntPtr Progress = Keep<ProgressFunction>(OnProgress);
  public static readonly IntPtr Read = Keep<ReadFunction>(OnRead);
  public static readonly IntPtr Logits = Keep<LogitsFunction>(OnLogits);
  public static readonly IntPtr ScoreLogits = Keep<ScoreLogitsFunction>(OnScoreLogits);

  static IntPtr Keep<T>(T function) {
    kept.Add((Delegate)(object)function);
    return Marshal.GetFunctionPointerForDelegate(function);
  }

  static T ValueAt<T>(IntPtr userData) => (T)CallbackTarget.At(userData).Value;

  static int Fail(IntPtr userData, Exception failure) {
    CallbackTarget target = CallbackTarget.At(userData);
    target.Failure = target.Failure ?? failure;
    return 0;
  }

  [MonoPInvokeCallback(typeof(LogFunction))]
  static void OnLog(IntPtr userData, LogLevel level, IntPtr message) {
    try {
      ValueAt<Options>(userData).OnLog(level, Results.Text(message));
    } catch (Exception failure) {
      Fail(userData, failure);
    }
  }

  [MonoPInvokeCallback(typeof(ProgressFunction))]
  static int OnProgress(IntPtr userData, double done) {
    try {
      return Arguments.Flag(ValueAt<Options>(userData).OnProgress(done));
    } catch (Exception failure) {
      return Fail(userData, failure);
    }
  }

  [MonoPInvokeCallback(typeof(ReadFunction))]
  static int OnRead(IntPtr userData, ulong offset, IntPtr into, IntPtr size) {
    try {
      ValueAt<ModelFile>(userData).Read((long)offset, into, (long)size);
      return 1;
    } catch (Exception failure) {
      return Fail(userData, failure);
    }
  }

  [MonoPInvokeCallback(typeof(LogitsFunction))]
  static int OnLogits(IntPtr userData, IntPtr inView, IntPtr tokens, IntPtr logits, IntPtr count) {
    try {
      if (CallbackTarget.At(userData).Owner.Silenced) return 0;
      ValueAt<Request>(userData).OnLogits(new ReadOnlySpan<int>((void*)inView, (int)tokens),
                                          new Span<float>((void*)logits, (int)count));
      return 1;
    } catch (Exception failure) {
      return Fail(userData, failure);
    }
  }

  [MonoPInvokeCallback(typeof(ScoreLogitsFunction))]
  static int OnScoreLogits(IntPtr userData, IntPtr position, IntPtr logits, IntPtr count) {
    try {
      if (CallbackTarget.At(userData).Owner.Silenced) return 0;
      ValueAt<ScoreRequest>(userData).OnLogits(
          (int)position, new ReadOnlySpan<float>((void*)logits, (int)count));
      return 1;
    } catch (Exception failure) {
      return Fail(userData, failure);
    }
  }
}

}
