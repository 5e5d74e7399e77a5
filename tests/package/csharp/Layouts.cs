// Prints a C file that compiles only if the package's structs, constants and functions are the
// headers'.
using System;
using System.Linq;
using System.Reflection;
using System.Runtime.InteropServices;
using System.Text.RegularExpressions;
using LibGpt2;

static class Layouts {
  static string Snake(string name) => Regex.Replace(name, "(?<=.)[A-Z]", "_$0").ToLowerInvariant();
  static void Assert(string fact) => Console.WriteLine($"_Static_assert({fact}, \"\");");

  // Each type as "size, kind", where a pointer is an integer. An enum is its int.
  static string Shape(Type type) {
    if (type == typeof(float) || type == typeof(double)) return $"{Marshal.SizeOf(type)}, 1";
    return $"{Marshal.SizeOf(type.IsEnum ? typeof(int) : type)}, 0";
  }

  static void Struct(Type type, string name) {
    Assert($"sizeof({name}) == {Marshal.SizeOf(type)}");
    foreach (FieldInfo field in type.GetFields()) {
      string member = Snake(field.Name);
      Assert($"offsetof({name}, {member}) == {Marshal.OffsetOf(type, field.Name)}");
      Assert($"HAS_SHAPE((({name}*)0)->{member}, {Shape(field.FieldType)})");
    }
  }

  static void Constants(Type type, string prefix) {
    foreach (object value in Enum.GetValues(type)) {
      Assert($"GPT2_{prefix}_{Snake(value.ToString()).ToUpperInvariant()} == {(int)value}");
    }
  }

  public static void Print() {
    Console.WriteLine("#include <gpt2/grammar.h>");
    Console.WriteLine("#define HAS_SHAPE(x, size, real) \\");
    Console.WriteLine("(sizeof x == size && _Generic(x, float: 1, double: 1, default: 0) == real)");
    foreach (Type type in typeof(Native).Assembly.GetTypes()) {
      if (type.Name.StartsWith("gpt2_")) Struct(type, type.Name);
    }
    foreach (Type type in new[] { typeof(ModelShape), typeof(TokenBias), typeof(TokenLogprob) }) {
      Struct(type, "gpt2_" + Snake(type.Name));
    }
    Constants(typeof(ErrorCode), "ERROR");
    Constants(typeof(Precision), "PRECISION");
    Constants(typeof(Device), "DEVICE");
    Constants(typeof(LogLevel), "LOG");
    Constants(typeof(Finish), "FINISH");
    foreach (MethodInfo function in typeof(Native).GetMethods().Where(m => m.IsStatic)) {
      string zeros = string.Join(", ", function.GetParameters().Select(parameter => "0"));
      Assert($"sizeof({function.Name}({zeros}), 1)");
    }
  }
}
