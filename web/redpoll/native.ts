// Calling the C API, and reaching its memory.
import type { Engine } from "./engine-simd.js";
import { InputError, LimitError, UnsupportedError } from "./errors.js";
import { errorOf } from "./protocol.js";

export const MEMORY_BYTES = 2 ** 31;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Whether a function is valid that gives `instruction` so many vectors of zeros. */
function hasInstruction(operands: number, instruction: number[]): boolean {
  const zeros = [0x41, 0, 0xfd, 0x0f]; // i32.const 0, i8x16.splat
  const body = [0, ...Array<number[]>(operands).fill(zeros).flat(), ...instruction, 0x0b];
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const givesVector = [1, 5, 1, 0x60, 0, 1, 0x7b, 3, 2, 1, 0];
  return WebAssembly.validate(
    Uint8Array.from([...header, ...givesVector, 10, body.length + 2, 1, body.length, ...body]),
  );
}

const F32X4_ADD = [0xfd, 0xe4, 1];
const F32X4_RELAXED_MADD = [0xfd, 0x85, 2];

export class Native {
  readonly #engine: Engine;
  readonly #temporaries: (() => void)[] = [];

  private constructor(engine: Engine) {
    this.#engine = engine;
  }

  static async start(threads: number): Promise<Native> {
    if (!hasInstruction(2, F32X4_ADD)) throw new UnsupportedError("this browser's WebAssembly has no SIMD");
    const isRelaxed = hasInstruction(3, F32X4_RELAXED_MADD);
    const module = await (isRelaxed ? import("./engine-relaxed.js") : import("./engine-simd.js"));
    return new Native(await module.default({ threads }));
  }

  /** `name` is what follows "redpoll_". */
  call(name: string, ...values: number[]): number {
    const target = this.#engine[`_redpoll_${name}`];
    if (!target) throw new Error(`the module lacks redpoll_${name}`);
    return target(...values);
  }

  /** For a function that gives a status. */
  check(name: string, ...values: number[]): void {
    const status = this.call(name, ...values);
    if (status !== 0) throw errorOf(status, this.text(this.call("last_error")));
  }

  /** For one whose last `count` parameters receive its results. */
  results(count: number, name: string, ...values: number[]): number[] {
    const start = this.#allocate(4 * count);
    this.check(name, ...values, ...Array.from({ length: count }, (_, i) => start + 4 * i));
    return [...new Uint32Array(this.read(start, 4 * count))];
  }

  /** The object that such a function makes, which is freed at the end of `scoped`. */
  make(kind: string, name = `${kind}_create`, ...values: number[]): number {
    const [object = 0] = this.results(1, name, ...values);
    this.#temporaries.push(() => this.call(`${kind}_free`, object));
    return object;
  }

  scoped<T>(action: () => T): T {
    try {
      return action();
    } finally {
      for (const free of this.#temporaries.splice(0).reverse()) free();
    }
  }

  /** A copy in the module's memory, which is freed at the end of `scoped`. */
  copy(data: ArrayBufferView): number {
    const address = this.#allocate(data.byteLength);
    this.#bytes().set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), address);
    return address;
  }

  /** The same for a name, which ends at a zero byte. */
  name(text: unknown): number {
    if (typeof text !== "string" || text.includes("\0")) throw new InputError("a name must be text with no zero in it");
    return this.copy(encoder.encode(`${text}\0`));
  }

  read(address: number, length: number): ArrayBuffer {
    return this.#bytes().slice(address, address + length).buffer;
  }

  text(address: number, length = this.#bytes().indexOf(0, address) - address): string {
    return decoder.decode(this.read(address, length));
  }

  // The memory may have grown since the last look, on any thread.
  #bytes(): Uint8Array {
    return new Uint8Array(this.#engine.wasmMemory.buffer);
  }

  #allocate(bytes: number): number {
    const address = bytes < MEMORY_BYTES ? this.#engine._malloc(Math.max(bytes, 1)) : 0;
    if (address === 0) throw new LimitError(`the module's 2 GiB of memory have no room for ${bytes} more bytes`);
    this.#temporaries.push(() => this.#engine._free(address));
    return address;
  }
}
