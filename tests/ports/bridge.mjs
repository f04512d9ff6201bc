// bridge.mjs MODEL THREADS: runs a model for node_helpers.py. Each line of JSON is answered with one.
import { createInterface } from "node:readline";
import { load, zeros } from "../../build-web/site/redpoll/index.js";

function decoded({ dtype, shape, bytes }) {
  const tensor = zeros(dtype, shape);
  new Uint8Array(tensor.data.buffer).set(Buffer.from(bytes, "base64"));
  return tensor;
}

const encoded = ({ dtype, shape, data }) => ({ dtype, shape, bytes: Buffer.from(data.buffer).toString("base64") });
const each = (named, change) => Object.fromEntries(Object.entries(named).map(([name, value]) => [name, change(value)]));

const loading = load(process.argv[2], { threads: Number(process.argv[3]) });
loading.catch(() => {}); // The first run reports it.
for await (const line of createInterface({ input: process.stdin })) {
  try {
    const results = await (await loading).run(each(JSON.parse(line), decoded));
    console.log(JSON.stringify({ results: each(results, encoded) }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.name, message: error.message }));
  }
}
