/** Redpoll runs the ONNX, TFLite or MNN file that you already have, in Node and in browsers. */
import { Connection } from "./connection.js";
import { InputError } from "./errors.js";
import { readSource, usableCores } from "./host.js";
import type { Feeds, LoadOptions, Results, RunOptions, TensorInfo } from "./types.js";

export { FileError, InputError, LimitError, ModelError, RedpollError, UnsupportedError } from "./errors.js";
export { zeros } from "./tensors.js";
export type * from "./types.js";

/** A model has a worker of its own, which takes its calls in order. */
export interface Model {
  readonly inputs: readonly TensorInfo[];
  readonly outputs: readonly TensorInfo[];
  /** The file's own key-value pairs, as text. */
  readonly metadata: ReadonlyMap<string, string>;
  /** The most that a run uses. */
  readonly threads: number;
  /** The feeds are copied at once, so their arrays may be used again. */
  run(feeds: Feeds, options?: RunOptions): Promise<Results>;
  /** Puts a model that keeps state between runs back as it was loaded. */
  resetState(): Promise<void>;
  /** Ends the workers and frees their memory. Calls that have not finished fail with InputError. */
  close(): void;
}

// The cores that a host counts include hardware threads and slow cores, and each thread takes time to start.
const DEFAULT_THREADS = 4;

async function bytesOf(source: unknown): Promise<Uint8Array> {
  if (typeof source === "string" || source instanceof URL || source instanceof Blob) return readSource(source);
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  throw new InputError("a model's source must be bytes, a Blob, a URL or a path");
}

/** A string is a URL, or in Node also a path. */
export async function load(
  source: string | URL | Blob | ArrayBuffer | ArrayBufferView,
  options: LoadOptions = {},
): Promise<Model> {
  for (const name of ["threads", "memoryLimit"] as const) {
    const count = options[name] ?? 1;
    if (!Number.isSafeInteger(count) || count < 1) throw new InputError(`${name} must be a whole number above 0`);
  }
  const threads = Math.min(options.threads ?? DEFAULT_THREADS, usableCores());
  const bytes = await bytesOf(source);
  const connection = new Connection();
  const close = (): void => connection.end(new InputError("the model has been closed"));
  try {
    return {
      ...(await connection.call("load", bytes, { ...options, threads })),
      threads,
      run: (feeds, terms = {}) => connection.call("run", feeds, terms),
      resetState: () => connection.call("resetState"),
      close,
    };
  } catch (error) {
    close();
    throw error;
  }
}
