// The thread that holds one model.
import { InputError } from "./errors.js";
import { serve } from "./host.js";
import { MEMORY_BYTES, Native } from "./native.js";
import { type Description, messageOf, type Reply, type Request, type Service, statusOf } from "./protocol.js";
import { addFeed, buffersOf, DTYPES, readResults } from "./tensors.js";
import type { Feeds, LoadOptions, Results, RunOptions, TensorInfo } from "./types.js";

function describe(native: Native, info: number): TensorInfo {
  const rank = native.call("info_rank", info);
  const extentOf = (_: unknown, axis: number): number | string => {
    const extent = Number(native.call("info_extent", info, axis));
    return extent >= 0 ? extent : native.text(native.call("web_extent_name", info, axis));
  };
  return {
    name: native.text(native.call("info_name", info)),
    dtype: DTYPES[native.call("info_dtype", info)] ?? null,
    shape: rank < 0 ? null : Array.from({ length: rank }, extentOf),
    isSequence: native.call("web_is_sequence", info) !== 0,
    isOptional: native.call("web_is_optional", info) !== 0,
    keyDtype: DTYPES[native.call("info_key_dtype", info)] ?? null,
  };
}

/** What a function gives for each index, up to the first null. */
function listed(native: Native, name: string, owner: number): number[] {
  const items = [];
  for (let item = native.call(name, owner, 0); item !== 0; item = native.call(name, owner, items.length)) {
    items.push(item);
  }
  return items;
}

class LoadedModel implements Omit<Service, "load"> {
  readonly description: Description;
  readonly #native: Native;
  readonly #model: number;

  constructor(native: Native, bytes: Uint8Array, given: LoadOptions & { threads: number }) {
    const options = native.make("options");
    native.check("options_set_threads", options, given.threads);
    native.check("options_set_memory_limit", options, Math.min(given.memoryLimit ?? 0, MEMORY_BYTES));
    if (!Array.isArray(given.outputs ?? [])) throw new InputError("outputs must be a list of names");
    for (const name of given.outputs ?? []) native.check("options_add_output", options, native.name(name));
    if (given.signature !== undefined) native.check("options_set_signature", options, native.name(given.signature));
    [this.#model = 0] = native.results(1, "model_load_bytes", native.copy(bytes), bytes.length, options);
    this.#native = native;

    const metadata = native.call("model_metadata", this.#model);
    const pairOf = (key: number): [string, string] => {
      const length = native.copy(new Uint32Array(1));
      const value = native.call("metadata_value", metadata, key, length);
      return [native.text(key), native.text(value, new Uint32Array(native.read(length, 4))[0])];
    };
    this.description = {
      inputs: listed(native, "model_input", this.#model).map((info) => describe(native, info)),
      outputs: listed(native, "model_output", this.#model).map((info) => describe(native, info)),
      metadata: new Map(listed(native, "metadata_key", metadata).map(pairOf)),
    };
  }

  run(feeds: Feeds, terms: RunOptions): Results {
    if (Object.prototype.toString.call(feeds) !== "[object Object]") {
      throw new InputError("the feeds must be an object with a member for each input");
    }
    const native = this.#native;
    return native.scoped(() => {
      const list = native.make("tensors");
      for (const [name, feed] of Object.entries(feeds)) {
        const info = this.description.inputs.find((input) => input.name === name);
        addFeed(native, list, name, feed, info);
      }
      const options = native.make("run_options");
      if (terms?.timeout !== undefined) native.check("run_options_set_timeout", options, Number(terms.timeout));
      const results = native.make("tensors", "model_run_with", this.#model, list, 0, options);
      // Unlike an assignment, this makes a plain member of any name, even "__proto__".
      return Object.fromEntries(readResults(native, results, this.description.outputs));
    });
  }

  resetState(): void {
    this.#native.check("model_reset_state", this.#model);
  }
}

let model: LoadedModel;

async function answer({ method, values }: Request): Promise<[Reply, Transferable[]]> {
  if (method === "load") {
    const native = await Native.start(values[1].threads);
    model = native.scoped(() => new LoadedModel(native, ...values));
    return [{ value: model.description }, []];
  }
  if (method === "resetState") return [{ value: model.resetState() }, []];
  const results = model.run(...values);
  return [{ value: results }, Object.values(results).flatMap(buffersOf)];
}

// Answers must leave in the order of their requests, whether they are results or errors.
let previous: Promise<unknown> = Promise.resolve();
serve((request) => {
  const reply = previous
    .then(() => answer(request as Request))
    .catch((error): [Reply, Transferable[]] => [{ status: statusOf(error), message: messageOf(error) }, []]);
  previous = reply;
  return reply;
});
