// libgpt2 in a page, a worker or Node. Fields mean what their namesakes in the C++ headers do.
// A field that is unknown, or of the wrong type, is refused by name.

/** One file that `convert` wrote. A string is a URL, or in Node a path too. A `File` is a `Blob`. */
export type Source = string | URL | Response | Blob | ArrayBuffer | ArrayBufferView;

export type Precision = "int8" | "f16" | "f32";

/** Both give the bits of a native build. `simd` is slower, and runs wherever SIMD does. */
export type Path = "relaxed-simd" | "simd";

export interface Options {
  /** The budget in bytes. 0, the default, takes what the batch needs. */
  memory?: number;
  /** Most samples and texts in flight. The others wait their turn. Default 1. */
  batchSize?: number;
  /** Tokens kept for each request. Default: the model's own limit. */
  context?: number;
  /**
   * The caller's included. Default: half of the logical cores, from 2 to 8 where there are so many,
   * or 1 in a page that is not isolated. There, more than 1 is refused.
   */
  threads?: number;
  /** Default: int8, but f16 for a file that was converted at f16. */
  precision?: Precision;
  /** Room in the prefix cache for texts that have ended, beyond what the batch needs. */
  cacheTokens?: number;
  /** Guesses next tokens, so that one pass can give several. The text stays the same. */
  draft?: boolean;
  /** Default: the fastest that this machine has. One that it lacks is refused. */
  path?: Path;
  onProgress?: (progress: Progress) => void;
  onLog?: (level: "debug" | "info" | "warning", message: string) => void;
  /** Ends the opening. `open` then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface Progress {
  /** The file is read or downloaded, and then loaded. Bytes in memory are only loaded. */
  stage: "read" | "load";
  /** The share of this stage, from 0 to 1. NaN while reading a download of unknown length. */
  done: number;
  /** How many of the file's bytes have arrived. */
  bytes: number;
}

export interface Plan {
  /** The sum of the next four. */
  totalBytes: number;
  weightsBytes: number;
  kvBytes: number;
  scratchBytes: number;
  otherBytes: number;
  /** The least budget that runs one request at full context. */
  minimumBytes: number;
  /** The budget may have lowered it. */
  batchSize: number;
  context: number;
  threads: number;
  precision: Precision;
  cacheTokens: number;
  draft: boolean;
  model: {
    layers: number;
    heads: number;
    width: number;
    innerWidth: number;
    vocabulary: number;
    positions: number;
  };
}

/** A text to continue. */
export interface Request {
  /** With no prompt and no tokens, the sample is unconditional. */
  prompt?: string;
  /** In place of `prompt`. */
  tokens?: ArrayLike<number>;
  /** Default 128. */
  maxTokens?: number;
  minTokens?: number;
  /** Without one, events report the one chosen. From 2^53 up, it must be a `bigint`. */
  seed?: number | bigint;
  /** The text ends before the first of these. */
  stop?: readonly string[];
  /** Default 0.8. 0 is greedy. */
  temperature?: number;
  /** Default 40. 0 is off. */
  topK?: number;
  topP?: number;
  minP?: number;
  repetitionPenalty?: number;
  noRepeatNgram?: number;
  /** `-Infinity` rules a token out. */
  logitBias?: readonly { token: number; bias: number }[];
  /** Whole words or phrases, in any case, that never come. */
  ban?: readonly string[];
  samples?: number;
  /** Samples are numbered from here, so one can be replayed alone. */
  firstSample?: number;
  /** Samples differ in their first word. For up to 16 of them. */
  distinct?: boolean;
  /** Lets the model finish the prompt's last word, as autocomplete needs. */
  heal?: boolean;
  /** Ends the text where its first word does. */
  endAtWord?: boolean;
  /** Ends the text where its first sentence does. */
  endAtSentence?: boolean;
  ignoreEos?: boolean;
  /** False reads `<|endoftext|>` in the prompt as plain text. */
  specialTokens?: boolean;
  /** Leading tokens that stay in view when the text outgrows the context. */
  keep?: number;
  /** Events carry each token's log-probability, and so many of the likeliest tokens. */
  logprobs?: number;
  /** The text is exactly one of these, drawn by its whole probability at `temperature`. */
  choices?: readonly string[];
  /** The tokens that this same request has already given. The events go on after them. */
  resume?: ArrayLike<number>;
  /** Higher goes first, and pauses lower if it needs the room. */
  priority?: number;
  /** May change the logits before each token. Both arrays are valid only during the call. */
  onLogits?: (inView: Int32Array, logits: Float32Array) => void;
}

/** A text to score, of any length. */
export interface ScoreRequest {
  text?: string;
  /** In place of `text`. */
  tokens?: ArrayLike<number>;
  /** Comes before `text`, and is not scored. */
  context?: string;
  /** Puts `<|endoftext|>` first, so that the first token has a score. */
  bos?: boolean;
  specialTokens?: boolean;
  /** How far the windows of a long text lie apart. Default: half a context. */
  stride?: number;
  /** Fills `Scores.words`. */
  words?: boolean;
  /** Fills `Scores.words`, with punctuation as words of its own. */
  splitPunctuation?: boolean;
  wordBoundaryCorrection?: boolean;
  /** Fills `Scores.entropies`. */
  entropy?: boolean;
  /** Fills `Scores.hidden`. 0 is the embedding, and -1 the last layer. */
  hiddenLayers?: ArrayLike<number>;
  priority?: number;
  /** Gets the logits that follow each token, which are valid only during the call. */
  onLogits?: (position: number, logits: Float32Array) => void;
}

export interface Word {
  text: string;
  /** Where it lies in `Scores.text`, for `slice`. */
  start: number;
  end: number;
  firstToken: number;
  tokens: number;
  /** NaN if one of its tokens has no score. */
  surprisalBits: number;
}

export interface Scores {
  /** `<|endoftext|>` with `bos`, then the context's tokens, then the text's. */
  tokens: Int32Array;
  /**
   * Each token's text. Joined, they are `text`. A character that is split between tokens belongs to
   * the last of them. The token that `bos` adds has none.
   */
  pieces: string[];
  text: string;
  /** Natural logs. NaN where a token has no score. */
  logprobs: Float32Array;
  /** 1 is the likeliest token. 0 where there is no score. */
  ranks: Int32Array;
  /** The sum over the `scored` tokens. */
  logprob: number;
  scored: number;
  perplexity: number;
  /** Every scored token has rank 1. */
  greedy: boolean;
  words: Word[];
  /** In bits, of the distribution that each token was drawn from. */
  entropies: Float32Array;
  /** For each of `hiddenLayers`, every token's state there: [tokens x width]. */
  hidden: Float32Array[];
}

export type Finish = "length" | "eos" | "stop" | "cancelled" | "error";

/** One step of progress. It is a plain copy, which can be kept, or posted if it has no error. */
export interface Event {
  request: number;
  sample: number;
  /** New text: whole characters, and no part of a stop string. Often empty. */
  text: string;
  token?: number;
  /** Set on exactly one event of each sample: its last. */
  finish?: Finish;
  /** With the finish `error`, from `step`. The other methods throw it. */
  error?: Gpt2Error;
  /** When a score request ends with the finish `length`. */
  scores?: Scores;
  seed: number | bigint;
  promptTokens: number;
  /** Prompt tokens that did not fit the context. */
  truncatedTokens: number;
  /** Prompt tokens that were already computed. */
  reusedTokens: number;
  /** Tokens that `heal` took off the prompt's end. The new text leaves them out. */
  healedTokens: number;
  /** With `Request.logprobs`: from the model's own distribution, before any control. */
  logprob?: number;
  topLogprobs?: { token: number; logprob: number }[];
  /** On the last event of a sample with `choices`: which was drawn, and each one's logarithm. */
  choice?: number;
  choiceLogprobs?: Float32Array;
  /** Since the request was submitted. The first event's is the time that the prompt took. */
  elapsedMs: number;
}

export type ErrorCode =
  | "invalid_input"
  | "bad_model"
  | "out_of_memory"
  | "device"
  | "cancelled"
  | "busy"
  | "internal"
  | "no_vocabulary"
  | "no_base";

/** Its message gives the cause and the next step, fit to show to a user. */
export class Gpt2Error extends Error {
  constructor(code: ErrorCode, message: string);
  readonly code: ErrorCode;
}

/** When the signal aborts, the request is cancelled, and the signal's reason is thrown. */
export interface Cancellable {
  signal?: AbortSignal;
}

/**
 * Computes on the thread that calls it. `stream` and `score` give way to the event loop every few
 * milliseconds, and any number of them may run at once, beside submitted requests.
 */
export interface Engine {
  readonly plan: Plan;
  readonly path: Path;
  /** For people: why a slower path or a single thread serves, and what the budget has lowered. */
  readonly notices: readonly string[];
  /** The size of the WebAssembly memory, which holds the model and all that the engine uses. */
  readonly memoryBytes: number;
  /** True when every request has had its last event. */
  readonly idle: boolean;

  /** The request is submitted when the loop starts. Leaving the loop cancels it. */
  stream(request: Request & Cancellable): AsyncGenerator<Event, void, void>;
  score(request: string | (ScoreRequest & Cancellable)): Promise<Scores>;

  /** Queues a request for `step`, and returns the number that its events carry. */
  submit(request: Request): number;
  submitScore(request: ScoreRequest): number;
  /** Works for at most so long, and returns the events of submitted requests. */
  step(milliseconds: number): Event[];
  /** The request's unfinished samples end with the finish `cancelled` in the next steps. */
  cancel(request: number): void;

  encode(text: string, options?: { specialTokens?: boolean }): Int32Array;
  decode(tokens: ArrayLike<number>): string;

  /** Ends its threads and lets go of its memory. Running streams and scores throw `cancelled`. */
  close(): void;
}

/** What cannot fit `options.memory` is refused before any weight is loaded. */
export function open(source: Source, options?: Options): Promise<Engine>;
