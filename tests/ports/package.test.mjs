// The package's interface. test_node.py installs it, and writes the models.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { FileError, InputError, LimitError, load, ModelError, UnsupportedError, zeros } from "redpoll";

const X = Float32Array.of(-1, 2, -3, 4);
const Y = { dtype: "float32", shape: [1, 4], data: Float32Array.of(0, 2, 0, 4) };
const vector = (data) => ({ data, shape: [data.length] });
const scalar = (number) => ({ data: BigInt64Array.of(number), shape: [] });

async function rectifies(source) {
  const model = await load(source);
  assert.deepEqual(Object.values(await model.run({ [model.inputs[0].name]: { data: X, shape: [1, 4] } })), [Y]);
  model.close();
}

function fails(promise, kind, pattern) {
  return assert.rejects(promise, (error) => error instanceof kind && pattern.test(error.message));
}

test("three formats", async () => {
  for (const suffix of ["onnx", "tflite", "mnn"]) await rectifies(`model.${suffix}`);
});

test("every kind of source", async (context) => {
  const bytes = readFileSync("model.onnx");
  const server = createServer((request, response) => response.writeHead(request.url === "/m" ? 200 : 404).end(bytes));
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close());
  const site = `http://127.0.0.1:${server.address().port}`;
  const shifted = Uint8Array.from([9, ...bytes, 9]).subarray(1, -1);
  const file = pathToFileURL("model.onnx");
  const sources = [bytes, shifted, shifted.slice().buffer, new Blob([bytes]), file, file.href, `${site}/m`];
  for (const source of sources) await rectifies(source);
  await fails(load(`${site}/other`), FileError, /status 404/);
  await fails(load("missing.onnx"), FileError, /missing\.onnx/);
  await fails(load(7), InputError, /source/);
});

test("what a model tells of itself", async () => {
  const model = await load("text.onnx", { threads: 1 });
  const x = { name: "x", dtype: "string", shape: ["n"], isSequence: false, isOptional: false, keyDtype: null };
  assert.deepEqual([model.inputs, model.threads, model.metadata.get("author")], [[x], 1, "ça va"]);
  await model.resetState();
});

test("strings", async () => {
  const { y } = await (await load("text.onnx")).run({ x: vector(["ça 🐦", "", "\ufeffб\0z"]) });
  assert.deepEqual(y, { dtype: "string", shape: [3], data: ["ÇA 🐦", "", "\ufeffБ\0Z"] });

  const model = await load("numbers.onnx");
  const numbers = (await model.run({ x: vector([" +1.5", "-2e3", "inf", "5e-324"]) })).y.data;
  assert.deepEqual([...numbers], [1.5, -2000, Infinity, 5e-324]);
  await fails(model.run({ x: X }), InputError, /no fixed shape/);
  for (const text of ["", "0x10", "1e999", "++1", "1,5"]) {
    await fails(model.run({ x: vector([text]) }), InputError, /no number/);
  }
});

test("sequences, optionals and maps", async () => {
  const model = await load("parts.onnx");
  const item = { dtype: "int64", shape: [2], data: BigInt64Array.of(-1n, 2n ** 62n) };
  const { y, has } = await model.run({ x: [item], maybe: null });
  assert.deepEqual([y, has.data], [[item, item], Uint8Array.of(0)]);
  assert.equal((await model.run({ x: [item], maybe: vector(Float32Array.of(1)) })).has.data[0], 1);

  const { keys, values } = (await (await load("map.onnx")).run({ x: Float32Array.of(3, 4) })).y;
  assert.deepEqual([keys.data, values.shape, ...values.data], [["a", "b"], [1, 2], 3, 4]);
});

test("a name from the file is only a name", async () => {
  const model = await load("names.onnx");
  const results = await model.run({ constructor: Float32Array.of(1) });
  assert.deepEqual(Object.keys(results), ["__proto__"]);
  await fails(model.run({}), InputError, /constructor/);
});

test("a bad file or option", async () => {
  await fails(load(new Uint8Array()), ModelError, /./);
  await fails(load(readFileSync("digits.onnx").subarray(0, 999)), ModelError, /./);
  await fails(load("unknown.onnx"), UnsupportedError, /Frob/);
  await fails(load("model.onnx", { threads: 0 }), InputError, /threads/);
  await fails(load("model.onnx", { outputs: ["z"] }), InputError, /'z'/);
  await fails(load("digits.onnx", { memoryLimit: 100 }), LimitError, /limit/);
});

test("a bad feed leaves the model usable, and answers keep their order", async () => {
  const model = await load("model.onnx");
  const mistakes = [
    [{ x: Float64Array.from(X) }, /needs a Float32Array, but got a Float64Array/],
    [{ x: { data: [...X], shape: [1, 4] } }, /plain list/],
    [{ x: { data: X, shape: [1, 5] } }, /has 4 elements/],
    [{ x: { data: X, shape: [-1, -4] } }, /whole numbers/],
    [{ x: { data: X, shape: [4, 1] } }, /'x'/],
    [{ x: { data: X, shape: [1, 4], dtype: "real" } }, /unknown dtype/],
    [{ x: [...X] }, /no sequence/],
    [{ x: undefined }, /'x'/],
    [{ x: X, z: zeros("float32", [1]) }, /'z'/],
    [{ x: () => X }, /cannot be sent/],
    [X, /an object/],
  ];
  const pairs = mistakes.map(([feeds, pattern]) => [fails(model.run(feeds), InputError, pattern), model.run({ x: X })]);
  for (const [failure, success] of pairs) assert.deepEqual((await failure) ?? (await success), { y: Y });
});

test("more than the module can hold is refused, even where 32 bits would wrap", async () => {
  const model = await load("grows.onnx");
  for (const count of [2n ** 29n - 1024n, 2n ** 30n + 1n, 2n ** 32n + 1n]) {
    await fails(model.run({ count: BigInt64Array.of(count) }), LimitError, /memory/);
  }
  assert.equal((await model.run({ count: BigInt64Array.of(2n ** 24n) })).y.data.at(-1), 1);
});

test("a long run leaves this thread free, and can be stopped", async () => {
  const model = await load("endless.onnx");
  await fails(model.run({ trips: scalar(2n ** 60n) }, { timeout: 0.05 }), LimitError, /time/);
  assert.equal((await model.run({ trips: scalar(0n) })).y.data[0], 1);

  const running = model.run({ trips: scalar(2n ** 60n) });
  setTimeout(model.close, 50);
  await fails(running, InputError, /closed/);
  await fails(model.run({ trips: scalar(0n) }), InputError, /closed/);
});
