// Classifies a digit while it is drawn.
import { load, type Model, type Tensor } from "../redpoll/index.js";
import { find, make, show } from "./page.js";

type Point = [x: number, y: number];

// The model's digits filled the height of 32 by 32 pixels, and its input is the share of ink in each block of 4 by 4.
const SIDE = 32;
const CELLS = 8;
const PEN = 5.5;
const WIDEST = 16;

const pad = find<HTMLCanvasElement>("pad");
const status = find("digit-status");
const bars = Array.from({ length: 10 }, () => Object.assign(make("progress"), { value: 0 }));
find("chances").append(...bars.map((bar, digit) => make("li", String(digit), bar)));

let strokes: Point[][] = [];

function trace(canvas: HTMLCanvasElement, width: number, place: (point: Point) => Point): CanvasRenderingContext2D {
  const context = canvas.getContext("2d") as CanvasRenderingContext2D;
  Object.assign(context, { lineWidth: width, lineCap: "round", lineJoin: "round" });
  context.clearRect(0, 0, canvas.width, canvas.height);
  for (const stroke of strokes) {
    context.beginPath();
    for (const point of stroke) context.lineTo(...place(point));
    context.stroke();
  }
  return context;
}

function extentOf(axis: 0 | 1): { middle: number; size: number } {
  const values = strokes.flat().map((point) => point[axis]);
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  return { middle: (low + high) / 2, size: Math.max(high - low, 1) };
}

function shades(): Float32Array {
  const across = extentOf(0);
  const down = extentOf(1);
  const taller = (SIDE - PEN) / down.size;
  const wider = Math.min(taller, WIDEST / across.size);
  const place = ([x, y]: Point): Point => [
    SIDE / 2 + (x - across.middle) * wider,
    SIDE / 2 + (y - down.middle) * taller,
  ];
  const small = Object.assign(make("canvas"), { width: SIDE, height: SIDE });
  const context = trace(small, PEN, place);
  const block = SIDE / CELLS;
  return Float32Array.from({ length: CELLS * CELLS }, (_, cell) => {
    const { data } = context.getImageData((cell % CELLS) * block, Math.floor(cell / CELLS) * block, block, block);
    // The pen is black, so all but the opacity is zero.
    return data.reduce((sum, value) => sum + value, 0) / 255 / block ** 2;
  });
}

async function classify(model: Model): Promise<void> {
  let chances: number[] = [];
  if (strokes.length > 0) {
    const name = model.inputs[0]?.name ?? "";
    const results = await model.run({ [name]: { data: shades(), shape: [1, 1, CELLS, CELLS] } });
    chances = [...((results.probabilities as Tensor).data as Float32Array)];
  }
  for (const [digit, bar] of bars.entries()) bar.value = chances[digit] ?? 0;
  find("guess").textContent = chances.length > 0 ? String(chances.indexOf(Math.max(...chances))) : "";
}

const loading = load(new URL("digits.onnx", import.meta.url), { threads: 1 });
let pending: Promise<unknown> = loading.then(
  () => show(status, "Ready"),
  (error) => show(status, error),
);
let isQueued = false;

// A pointer moves more often than the model can answer, so at most one run waits.
function update(): void {
  trace(pad, pad.width / 16, (point) => point);
  if (isQueued) return;
  isQueued = true;
  pending = pending
    .then(async () => {
      isQueued = false;
      await classify(await loading);
    })
    .catch((error) => show(status, error));
}

function pointOf(event: PointerEvent): Point {
  const scale = pad.width / pad.clientWidth;
  return [event.offsetX * scale, event.offsetY * scale];
}

pad.onpointerdown = (event) => {
  pad.setPointerCapture(event.pointerId);
  const [x, y] = pointOf(event);
  strokes.push([
    [x, y],
    [x, y + 1],
  ]);
  update();
};
pad.onpointermove = (event) => {
  if (!pad.hasPointerCapture(event.pointerId)) return;
  strokes.at(-1)?.push(pointOf(event));
  update();
};
find("clear").onclick = () => {
  strokes = [];
  update();
};
