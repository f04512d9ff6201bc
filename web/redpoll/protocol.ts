// What a model's worker is asked, and how it answers.
import { FileError, InputError, LimitError, ModelError, RedpollError, UnsupportedError } from "./errors.js";
import type { Feeds, LoadOptions, Results, RunOptions, TensorInfo } from "./types.js";

export interface Description {
  inputs: TensorInfo[];
  outputs: TensorInfo[];
  metadata: Map<string, string>;
}

export interface Service {
  load(bytes: Uint8Array, options: LoadOptions & { threads: number }): Promise<Description>;
  run(feeds: Feeds, options: RunOptions): Results;
  resetState(): void;
}

export type Request = { [M in keyof Service]: { method: M; values: Parameters<Service[M]> } }[keyof Service];

/** An error loses its class on the way to another thread, so it travels as its status. */
export type Reply = { value: unknown } | { status: number; message: string };

// In the order of the C API's statuses, which begin at 1.
const ERRORS = [ModelError, UnsupportedError, InputError, LimitError, FileError, RedpollError];
export const INTERNAL_ERROR = ERRORS.length;

export function errorOf(status: number, message: string): RedpollError {
  return new (ERRORS[status - 1] ?? RedpollError)(message);
}

export function statusOf(error: unknown): number {
  return ERRORS.findIndex((kind) => error instanceof kind) + 1 || INTERNAL_ERROR;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
