// Shows what any model takes and gives, and times it on zeros.
import { type Feed, load, type Model, type Result, type TensorInfo, zeros } from "../redpoll/index.js";
import { find, make, show } from "./page.js";

const MEASURED_MILLISECONDS = 1000;
const TIMEOUT_SECONDS = 30;

const status = find("model-status");
const sizes = find<HTMLFormElement>("sizes");
const chooser = find<HTMLInputElement>("file");
const fields = new Map<string, HTMLInputElement>();

let current: Model | undefined;
// Counts what has been asked for, so that only the latest writes to the page.
let latest = 0;

function rowOf(info: TensorInfo, result?: Result): HTMLElement {
  const shape = result && "shape" in result ? result.shape : info.shape;
  const element = info.keyDtype ? `${info.keyDtype} → ${info.dtype}` : (info.dtype ?? "any type");
  const cells = [
    info.name,
    info.isSequence ? `sequence of ${element}` : element,
    shape ? `[${shape.join(", ")}]` : "any shape",
  ];
  return make("tr", ...cells.map((text) => make("td", text)));
}

function feedOf(info: TensorInfo): Feed {
  if (info.isOptional) return null;
  const shape = (info.shape ?? [1]).map((extent) =>
    typeof extent === "string" ? Number(fields.get(extent)?.value) : extent,
  );
  const tensor = zeros(info.dtype ?? "float32", info.keyDtype ? [1] : shape);
  if (info.keyDtype) return { keys: zeros(info.keyDtype, [1]), values: tensor };
  return info.isSequence ? [tensor] : tensor;
}

async function measure(model: Model, turn: number): Promise<void> {
  show(status, "Timing…");
  const feeds = Object.fromEntries(model.inputs.map((info) => [info.name, feedOf(info)]));
  const results = await model.run(feeds, { timeout: TIMEOUT_SECONDS });
  const times = [];
  for (const end = performance.now() + MEASURED_MILLISECONDS; turn === latest && performance.now() < end; ) {
    const start = performance.now();
    await model.run(feeds, { timeout: TIMEOUT_SECONDS });
    times.push(performance.now() - start);
  }
  if (turn !== latest) return;
  const median = times.sort((a, b) => a - b)[times.length >> 1] ?? 0;
  find("outputs").replaceChildren(...model.outputs.map((info) => rowOf(info, results[info.name])));
  show(status, `${median.toFixed(2)} ms a run on ${model.threads === 1 ? "one thread" : `${model.threads} threads`}`);
}

/** TFLite and MNN files have a size of their own, which ends its name. Otherwise the first axis is mostly a batch. */
function usualSize(name: string, axis: number): string {
  return /@(\d+)$/.exec(name)?.[1] ?? (axis === 0 ? "1" : "64");
}

/** A field for each extent that varies. */
function offerSizes(model: Model): void {
  fields.clear();
  for (const [axis, extent] of model.inputs.flatMap((info) => [...(info.shape ?? []).entries()])) {
    if (typeof extent !== "string" || fields.has(extent)) continue;
    fields.set(
      extent,
      Object.assign(make("input"), { type: "number", min: "1", required: true, value: usualSize(extent, axis) }),
    );
  }
  sizes.replaceChildren(...[...fields].map(([name, field]) => make("label", name, field)));
}

async function open(file: File, turn: number): Promise<void> {
  current?.close();
  current = undefined;
  find("name").textContent = file.name;
  find("report").hidden = true;
  show(status, "Loading…");
  const model = await load(file);
  if (turn !== latest) return model.close();
  current = model;
  find("inputs").replaceChildren(...model.inputs.map((info) => rowOf(info)));
  find("outputs").replaceChildren(...model.outputs.map((info) => rowOf(info)));
  offerSizes(model);
  find("report").hidden = false;
  await measure(model, turn);
}

function begin(work: (turn: number) => Promise<void>): void {
  const turn = ++latest;
  work(turn).catch((error) => turn === latest && show(status, error));
}

function take(files: FileList | null | undefined): void {
  const file = files?.[0];
  if (file) begin((turn) => open(file, turn));
}

chooser.onchange = () => {
  take(chooser.files);
  chooser.value = ""; // Otherwise the same file could not be chosen again.
};
sizes.onsubmit = (event) => event.preventDefault();
sizes.onchange = () => {
  const model = current;
  if (model && sizes.reportValidity()) begin((turn) => measure(model, turn));
};

// A file may land anywhere on the page, where the browser would otherwise open it.
for (const type of ["dragover", "dragleave", "drop"] as const) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    find("drop").classList.toggle("wanted", type === "dragover");
    if (type === "drop") take(event.dataTransfer?.files);
  });
}
