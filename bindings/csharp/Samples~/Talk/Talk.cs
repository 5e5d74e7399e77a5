// Continues a text as a game would: a request, and then 2 ms of each frame.
using System;
using System.Text;
using LibGpt2;

static class Talk {
  static int Main(string[] arguments) {
    if (arguments.Length != 2) {
      Console.Error.WriteLine("usage: Talk.exe MODEL PROMPT");
      return 2;
    }
    Console.OutputEncoding = new UTF8Encoding();
    try {
      using (var engine = new Gpt2Engine(arguments[0], new Options { Memory = 256 << 20 })) {
        engine.Submit(new Request { Prompt = arguments[1], MaxTokens = 40, Seed = 7 });
        while (!engine.Idle) {
          // In a game, this goes in Update or _Process.
          foreach (Gpt2Event next in engine.Step(TimeSpan.FromMilliseconds(2))) {
            if (next.Error != null) throw next.Error;
            Console.Write(next.Text);
          }
        }
      }
      Console.WriteLine();
      return 0;
    } catch (Gpt2Exception error) {
      Console.Error.WriteLine("error: " + error.Message);
      return 1;
    }
  }
}
