// web.mjs MODEL [threads=N] [SIZE=N ...]: times the WebAssembly package on made-up inputs, as `redpoll bench` does.
// Run it with Node, after `make build-web`.
import { load, zeros } from "../build-web/site/redpoll/index.js";

const MILLISECONDS = 2000;

const [path, ...pairs] = process.argv.slice(2);
const sizes = new Map(pairs.map((pair) => pair.split("=")).map(([name, value]) => [name, Number(value)]));

const began = performance.now();
const model = await load(path, { threads: sizes.get("threads") });
const loading = performance.now() - began;

function madeUp({ name, dtype, shape }) {
  const tensor = zeros(
    dtype,
    shape.map((extent) => (typeof extent === "string" ? (sizes.get(extent) ?? 1) : extent)),
  );
  if (dtype === "float32") tensor.data = tensor.data.map(Math.random);
  if (dtype === "int64") tensor.data.fill(1n);
  return [name, tensor];
}
const feeds = Object.fromEntries(model.inputs.map(madeUp));

async function medianTime() {
  const times = [];
  for (const end = performance.now() + MILLISECONDS; performance.now() < end; ) {
    const start = performance.now();
    await model.run(feeds);
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

await medianTime(); // The engine compiles the busiest functions again, and better.
console.log(`threads ${model.threads}, load ${loading.toFixed(0)} ms, median ${(await medianTime()).toFixed(3)} ms`);
