/** What every error of Redpoll's extends. By itself it stands for a fault in Redpoll. */
export class RedpollError extends Error {
  override name = "RedpollError";
}

/** The file is not a valid model. */
export class ModelError extends RedpollError {
  override name = "ModelError";
}

/** The model needs something that Redpoll lacks, or Redpoll needs something that the browser lacks. */
export class UnsupportedError extends RedpollError {
  override name = "UnsupportedError";
}

/** These inputs or arguments cannot be used. */
export class InputError extends RedpollError {
  override name = "InputError";
}

/** A limit on memory, time or size was reached. */
export class LimitError extends RedpollError {
  override name = "LimitError";
}

/** The file cannot be read or downloaded. */
export class FileError extends RedpollError {
  override name = "FileError";
}
