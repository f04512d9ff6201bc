import { InputError, RedpollError } from "./errors.js";
import { startThread, type Thread } from "./host.js";
import { errorOf, INTERNAL_ERROR, messageOf, type Reply, type Service } from "./protocol.js";

/** Calls into one worker, which answers in order. */
export class Connection {
  readonly #thread: Thread;
  readonly #waiting: { resolve(value: unknown): void; reject(error: Error): void }[] = [];
  #ending: Error | undefined;

  constructor() {
    this.#thread = startThread(
      (reply) => this.#settle(reply as Reply),
      (message) => this.end(new RedpollError(`the model's worker failed: ${message}`)),
    );
  }

  /** The values are copied before this returns. */
  call<M extends keyof Service>(
    method: M,
    ...values: Parameters<Service[M]>
  ): Promise<Awaited<ReturnType<Service[M]>>> {
    if (this.#ending) return Promise.reject(this.#ending);
    try {
      this.#thread.post({ method, values });
    } catch (cause) {
      return Promise.reject(new InputError(`an argument cannot be sent to the model: ${messageOf(cause)}`, { cause }));
    }
    this.#thread.setBusy(true);
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  /** Every call that has no answer yet, and every later one, fails with `reason`. */
  end(reason: Error): void {
    this.#ending ??= reason;
    this.#thread.end();
    for (const { reject } of this.#waiting.splice(0)) reject(this.#ending);
  }

  #settle(reply: Reply): void {
    const call = this.#waiting.shift();
    this.#thread.setBusy(this.#waiting.length > 0);
    if ("value" in reply) {
      call?.resolve(reply.value);
      return;
    }
    const error = errorOf(reply.status, reply.message);
    call?.reject(error);
    // A trap may have left the engine's memory in any state.
    if (reply.status === INTERNAL_ERROR) this.end(error);
  }
}
