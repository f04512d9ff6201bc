// All that differs between Node and a browser.
import { FileError } from "./errors.js";
import { messageOf } from "./protocol.js";

interface NodePort {
  postMessage(message: unknown, transfer?: Transferable[]): void;
  on(event: "message" | "error", listener: (value: unknown) => void): void;
}

interface NodeWorker extends NodePort {
  ref(): void;
  unref(): void;
  terminate(): void;
}

interface NodeModules {
  "node:fs/promises": { readFile(path: string | URL): Promise<Uint8Array> };
  "node:os": { availableParallelism(): number };
  "node:worker_threads": { Worker: new (url: URL, options: object) => NodeWorker; parentPort: NodePort };
}

// Unlike an import, this gives a bundler nothing to resolve.
const { process } = globalThis as {
  process?: { getBuiltinModule?<N extends keyof NodeModules>(n: N): NodeModules[N] };
};
const nodeThreads = process?.getBuiltinModule?.("node:worker_threads");
const nodeFiles = process?.getBuiltinModule?.("node:fs/promises");
const nodeSystem = process?.getBuiltinModule?.("node:os");

/** Threads share memory, which a browser allows only to an isolated page. */
export function usableCores(): number {
  return nodeSystem?.availableParallelism() ?? (globalThis.crossOriginIsolated ? navigator.hardwareConcurrency : 1);
}

export async function readSource(source: string | URL | Blob): Promise<Uint8Array> {
  try {
    if (source instanceof Blob) return new Uint8Array(await source.arrayBuffer());
    if (nodeFiles && !/^(https?|data|blob):/i.test(String(source))) {
      return await nodeFiles.readFile(/^file:/i.test(String(source)) ? new URL(source) : source);
    }
    const response = await fetch(source);
    if (!response.ok) throw new Error(`the server answered with the status ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  } catch (cause) {
    const name = source instanceof Blob ? "the file" : `'${String(source).slice(0, 200)}'`;
    throw new FileError(`${name} cannot be read: ${messageOf(cause)}`, { cause });
  }
}

export interface Thread {
  post(message: unknown): void;
  /** Only a busy thread keeps Node from exiting. */
  setBusy(isBusy: boolean): void;
  end(): void;
}

/** Runs worker.js. */
export function startThread(onMessage: (message: unknown) => void, onFailure: (message: string) => void): Thread {
  if (nodeThreads) {
    // The process's own flags, such as --input-type, may not suit a file.
    const worker = new nodeThreads.Worker(new URL("./worker.js", import.meta.url), { execArgv: [] });
    worker.on("message", onMessage);
    worker.on("error", (error) => onFailure(messageOf(error)));
    return {
      post: (message) => worker.postMessage(message),
      setBusy: (isBusy) => (isBusy ? worker.ref() : worker.unref()),
      end: () => worker.terminate(),
    };
  }
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  worker.onmessage = (event) => onMessage(event.data);
  worker.onerror = (event) => onFailure(event.message ?? "worker.js cannot be loaded");
  return { post: (message) => worker.postMessage(message), setBusy: () => {}, end: () => worker.terminate() };
}

/** In that thread: answers each message, and gives the answer's buffers away. */
export function serve(answer: (message: unknown) => Promise<[unknown, Transferable[]]>): void {
  if (nodeThreads) {
    const port = nodeThreads.parentPort;
    port.on("message", async (message) => port.postMessage(...(await answer(message))));
  } else {
    self.onmessage = async (event) => {
      const [reply, transfer] = await answer(event.data);
      self.postMessage(reply, { transfer });
    };
  }
}
