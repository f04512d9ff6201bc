/** The arrays that hold each element type. Those that JavaScript lacks are held as their bits, a byte or two for each. */
export interface ArrayOf {
  float32: Float32Array;
  float64: Float64Array;
  float16: Uint16Array;
  bfloat16: Uint16Array;
  int8: Int8Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
  uint16: Uint16Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  bool: Uint8Array;
  int4: Uint8Array;
  uint4: Uint8Array;
  int2: Uint8Array;
  uint2: Uint8Array;
  float8_e4m3fn: Uint8Array;
  float8_e4m3fnuz: Uint8Array;
  float8_e5m2: Uint8Array;
  float8_e5m2fnuz: Uint8Array;
  float8_e8m0: Uint8Array;
  float4_e2m1: Uint8Array;
  string: string[];
}

export type DType = keyof ArrayOf;
export type Elements = ArrayOf[DType];

/** Dense and row-major. */
export type Tensor = { [D in DType]: { dtype: D; shape: number[]; data: ArrayOf[D] } }[DType];

/** The element type is that of the model's input, unless `dtype` is given. */
export interface TensorFeed {
  data: Elements | Uint8ClampedArray;
  shape: readonly number[];
  dtype?: DType;
}

/** N keys and their values, which for a sequence of maps have the shape [rows, N]. */
export interface MapOf<T> {
  keys: T;
  values: T;
}

/** An array alone serves an input whose shape is fixed. A list is a sequence, and null is an empty optional. */
export type Feed = TensorFeed | Exclude<TensorFeed["data"], string[]> | TensorFeed[] | MapOf<TensorFeed> | null;
export type Result = Tensor | Tensor[] | MapOf<Tensor> | null;

export type Feeds = Record<string, Feed>;
export type Results = Record<string, Result>;

/** An input or output of a model. */
export interface TensorInfo {
  name: string;
  /** Null only for an output whose type a run decides. */
  dtype: DType | null;
  /** A name stands for an extent that can vary. Null where even the rank can. */
  shape: (number | string)[] | null;
  isSequence: boolean;
  isOptional: boolean;
  /** Null, unless it is a map or a sequence of maps. */
  keyDtype: DType | null;
}

export interface LoadOptions {
  /** The most that a run uses: by default, the cores, up to 4. A page that is not cross-origin isolated gets one. */
  threads?: number;
  /** Bytes of weights and working memory. */
  memoryLimit?: number;
  /** Any tensors of the file, to give in place of its own outputs. */
  outputs?: string[];
  /** One of a TFLite file's signatures. */
  signature?: string;
}

export interface RunOptions {
  /** Seconds from the start of the run, after which it fails with LimitError. */
  timeout?: number;
}
