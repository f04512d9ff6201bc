// What Emscripten writes. Every function of the C API takes and gives numbers, but for those of 64 bits.
export interface Engine {
  wasmMemory: WebAssembly.Memory;
  _malloc(bytes: number): number;
  _free(address: number): void;
  [name: `_redpoll_${string}`]: (...values: number[]) => number;
}

export default function start(settings: { threads: number }): Promise<Engine>;
