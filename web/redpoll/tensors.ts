// Between JavaScript's arrays and the C API's lists of tensors.
import { InputError } from "./errors.js";
import type { Native } from "./native.js";
import type { ArrayOf, DType, Feed, Result, Tensor, TensorFeed, TensorInfo } from "./types.js";

type Numeric = Exclude<DType, "string">;

// In the order of redpoll_dtype, where strings come last.
const ARRAYS: {
  [D in Numeric]: { new (source: ArrayBuffer): ArrayOf[D]; new (count: number): ArrayOf[D]; BYTES_PER_ELEMENT: number };
} = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  int4: Uint8Array,
  uint4: Uint8Array,
  int2: Uint8Array,
  uint2: Uint8Array,
  float8_e4m3fn: Uint8Array,
  float8_e4m3fnuz: Uint8Array,
  float8_e5m2: Uint8Array,
  float8_e5m2fnuz: Uint8Array,
  float8_e8m0: Uint8Array,
  float4_e2m1: Uint8Array,
};
export const DTYPES = [...Object.keys(ARRAYS), "string"] as DType[];

function countOf(shape: readonly number[]): number {
  return shape.reduce((count, extent) => count * extent, 1);
}

/** A new tensor, in the right kind of array. Its strings are empty. */
export function zeros<D extends DType>(dtype: D, shape: readonly number[]): Tensor & { dtype: D } {
  const kind: DType = dtype;
  const data = kind === "string" ? Array<string>(countOf(shape)).fill("") : new ARRAYS[kind](countOf(shape));
  return { dtype, shape: [...shape], data } as Tensor & { dtype: D };
}

function arrayName(data: unknown): string {
  if (Array.isArray(data)) return data.every((item) => typeof item === "string") ? "list of strings" : "plain list";
  return data instanceof Uint8ClampedArray ? "Uint8Array" : (Object(data).constructor?.name ?? "value");
}

function addTensor(native: Native, list: number, name: string, feed: TensorFeed, wanted: DType | null = null): void {
  const refusal = (reason: string): Error => new InputError(`input '${name}' ${reason}`);
  const { data, shape, dtype = wanted } = Object(feed) as TensorFeed;
  if (!Array.isArray(shape) || !shape.every((extent) => Number.isSafeInteger(extent) && extent >= 0)) {
    throw refusal("needs a shape of whole numbers, as in { data, shape }");
  }
  if (!dtype) throw refusal("is none of the model's inputs, and has no dtype");
  if (!DTYPES.includes(dtype)) throw refusal(`has the unknown dtype '${dtype}'`);
  const needed = arrayName(zeros(dtype, [0]).data);
  if (arrayName(data) !== needed) throw refusal(`is ${dtype}, so it needs a ${needed}, but got a ${arrayName(data)}`);
  if (data.length !== countOf(shape)) throw refusal(`has ${data.length} elements, but the shape [${shape.join(", ")}]`);

  const extents = [native.copy(BigInt64Array.from(shape, BigInt)), shape.length];
  if (Array.isArray(data)) {
    const encoder = new TextEncoder();
    const strings = data.map((text) => encoder.encode(text));
    const addresses = native.copy(Uint32Array.from(strings, (bytes) => native.copy(bytes)));
    const lengths = native.copy(Uint32Array.from(strings, (bytes) => bytes.length));
    native.check("tensors_add_strings", list, native.name(name), ...extents, addresses, lengths);
  } else {
    native.check("tensors_add", list, native.name(name), DTYPES.indexOf(dtype), ...extents, native.copy(data));
  }
}

export function addFeed(native: Native, list: number, name: string, feed: Feed, info?: TensorInfo): void {
  if (feed === null) return;
  if (ArrayBuffer.isView(feed)) {
    if (!info?.shape?.every((extent) => typeof extent === "number")) {
      throw new InputError(`input '${name}' has no fixed shape, so it needs { data, shape }`);
    }
    addTensor(native, list, name, { data: feed, shape: info.shape }, info.dtype);
  } else if (Array.isArray(feed)) {
    if (!info?.isSequence) throw new InputError(`input '${name}' is no sequence, so it needs { data, shape }`);
    for (const item of feed) addTensor(native, list, name, item, info.dtype);
  } else if (typeof feed === "object" && "keys" in feed) {
    addTensor(native, list, name, feed.keys, info?.keyDtype);
    addTensor(native, list, name, feed.values, info?.dtype);
  } else {
    addTensor(native, list, name, feed, info?.dtype);
  }
}

function readTensor(native: Native, list: number, index: number): [string, Tensor] {
  const [name = 0, number = 0, extents = 0, rank = 0, address = 0] = native.results(5, "tensors_get", list, index);
  const dtype = DTYPES[number] as DType;
  const shape = Array.from(new BigInt64Array(native.read(extents, 8 * rank)), Number);
  const stringAt = (_: unknown, element: number): string => {
    const [start = 0, length] = native.results(2, "tensors_get_string", list, index, element);
    return native.text(start, length);
  };
  const data =
    dtype === "string"
      ? Array.from({ length: countOf(shape) }, stringAt)
      : new ARRAYS[dtype](native.read(address, countOf(shape) * ARRAYS[dtype].BYTES_PER_ELEMENT));
  return [native.text(name), { dtype, shape, data } as Tensor];
}

export function readResults(native: Native, list: number, outputs: TensorInfo[]): [string, Result][] {
  const parts = new Map<string, Tensor[]>(outputs.map((info) => [info.name, []]));
  for (let index = 0; index < native.call("tensors_count", list); index++) {
    const [name, tensor] = readTensor(native, list, index);
    parts.get(name)?.push(tensor);
  }
  return outputs.map((info) => {
    const all = parts.get(info.name) ?? [];
    const [first = null, second] = all;
    if (info.keyDtype && first && second) return [info.name, { keys: first, values: second }];
    return [info.name, info.isSequence && (first || !info.isOptional) ? all : first];
  });
}

/** The memory of a result's arrays. */
export function buffersOf(result: Result): Transferable[] {
  if (result === null) return [];
  if (Array.isArray(result)) return result.flatMap(buffersOf);
  if ("keys" in result) return buffersOf([result.keys, result.values]);
  return result.dtype === "string" ? [] : [result.data.buffer as ArrayBuffer];
}
