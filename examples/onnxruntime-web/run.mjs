// Runs models on onnxruntime-web, and writes what onnx-conformance reads.
// One case, as a command:         node run.mjs MODEL INPUTS OUTPUTS
// A whole export, for `judge`:    node run.mjs EXPORT OUTPUTS
import fs from "node:fs";
import path from "node:path";
import { isMainThread, parentPort, Worker } from "node:worker_threads";
import * as ort from "onnxruntime-web";
import protobuf from "protobufjs";

const SECONDS = 60; // Each case may take this long.
const QUIET = { logSeverityLevel: 4 };
// These fields of onnx.proto are enough, since an export keeps strings in string_data and all else in raw_data.
const { Model, Optional, Tensor } = protobuf.parse(`
  message Tensor { repeated int64 dims = 1; optional int32 data_type = 2; repeated bytes string_data = 6;
                   optional bytes raw_data = 9; }
  message Optional { optional int32 elem_type = 2; optional Tensor tensor_value = 3; }
  message Type { optional bytes tensor_type = 1; optional bytes optional_type = 9; }
  message Value { optional string name = 1; optional Type type = 2; }
  message Graph { repeated Value input = 11; repeated Value output = 12; }
  message Model { optional Graph graph = 7; }`).root.nested;
// These are the element types that the JavaScript API has, by their numbers in onnx.proto.
const TYPES = {
  1: ["float32", Float32Array], 2: ["uint8", Uint8Array], 3: ["int8", Int8Array], 4: ["uint16", Uint16Array],
  5: ["int16", Int16Array], 6: ["int32", Int32Array], 7: ["int64", BigInt64Array], 8: ["string"],
  9: ["bool", Uint8Array], 10: ["float16", Uint16Array], 11: ["float64", Float64Array], 12: ["uint32", Uint32Array],
  13: ["uint64", BigUint64Array], 21: ["uint4", Uint8Array], 22: ["int4", Uint8Array],
};

const LIMIT = "BindingLimit: the JavaScript API passes only tensors of its own types";
const IS_LIMIT = /^unsupported (data )?type: \w+$|^Can't access output tensor data/;
const IS_UNSUPPORTED = /ERROR_CODE: 9,|official support for domain|No Op registered|is not a registered function/;

/** This ends a case. Its message is the text of error.txt, and any other error is a fault of this script. */
class Failure extends Error {}

async function attempt(stage, call) {
  parentPort?.postMessage({ stage });
  try {
    return await call();
  } catch (error) {
    const text = String(error?.message ?? error);
    const crashed = error instanceof WebAssembly.RuntimeError || !(error instanceof Error);
    if (crashed) throw new Failure(`crash at ${stage}: ${text}`);
    if (IS_LIMIT.test(text)) throw new Failure(`unsupported at ${stage}: ${LIMIT}: ${text}`);
    throw new Failure(`${IS_UNSUPPORTED.test(text) ? "unsupported" : "error"} at ${stage}: ${text}`);
  }
}

const isOptional = (value) => Object.hasOwn(value.type, "optionalType");

function readInput(file, value) {
  const bytes = fs.readFileSync(file);
  const isTensor = Object.hasOwn(value.type, "tensorType");
  const proto = isTensor ? Tensor.decode(bytes) : isOptional(value) && Optional.decode(bytes).tensorValue;
  if (!TYPES[proto?.dataType]) throw new Failure(`unsupported at run: ${LIMIT}`);
  const [type, Elements] = TYPES[proto.dataType];
  const data = Elements ? new Elements(new Uint8Array(proto.rawData).buffer) : proto.stringData.map(String);
  return new ort.Tensor(type, data, proto.dims.map(Number));
}

function write(file, content) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, content);
}

function writeOutput(file, value, { type, data, dims }) {
  const proto = { dims, dataType: Number(Object.keys(TYPES).find((number) => TYPES[number][0] === type)) };
  if (type === "string") proto.stringData = data.map((text) => Buffer.from(text));
  else proto.rawData = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  const message = isOptional(value) ? Optional.encode({ elemType: 1, tensorValue: proto }) : Tensor.encode(proto);
  write(file, message.finish());
}

const filesIn = (folder) =>
  fs.readdirSync(folder, { recursive: true }).filter((name) => fs.statSync(path.join(folder, name)).isFile()).sort();

async function runCase(file, source, target) {
  const model = fs.readFileSync(file);
  const folder = path.dirname(file);
  const externalData = filesIn(folder)
    .map((name) => name.replaceAll(path.sep, "/"))
    .filter((name) => model.includes(name)) // A model names the files of its external data.
    .map((name) => ({ path: name, data: fs.readFileSync(path.join(folder, name)) }));
  const session = await attempt("import", () => ort.InferenceSession.create(model, { externalData, ...QUIET }));
  try {
    const { graph } = Model.decode(model);
    const inputs = graph.input.filter(({ name }) => session.inputNames.includes(name));
    const sets = fs.readdirSync(source).filter((name) => name.startsWith("test_data_set_")).sort();
    for (const set of sets.length ? sets : ["test_data_set_0"]) {
      const feeds = inputs.map((value, n) => [value.name, readInput(path.join(source, set, `input_${n}.pb`), value)]);
      const outputs = await attempt("run", () => session.run(Object.fromEntries(feeds), QUIET));
      for (const [n, value] of graph.output.entries()) {
        writeOutput(path.join(target, set, `output_${n}.pb`), value, outputs[value.name]);
      }
    }
  } finally {
    await session.release().catch(() => {});
  }
}

/** Gives each case to a worker thread, which is replaced when it crashes or hangs. */
async function runExport(exported, outputs) {
  if (!outputs || fs.existsSync(outputs)) {
    console.error("usage: node run.mjs MODEL INPUTS OUTPUTS, or EXPORT OUTPUTS where OUTPUTS does not exist yet");
    process.exit(2);
  }
  const manifest = path.join(exported, "export.json"); // Its copy shows which export the outputs answer.
  if (fs.existsSync(manifest)) write(path.join(outputs, "export.json"), fs.readFileSync(manifest));
  let worker;
  for (const folder of filesIn(exported).filter((name) => path.basename(name) === "case.json").map(path.dirname)) {
    worker ??= new Worker(new URL(import.meta.url));
    const source = path.join(exported, folder);
    worker.postMessage([path.join(source, "model.onnx"), source, path.join(outputs, folder)]);
    let stage = "import", timer;
    const failure = await new Promise((resolve, reject) => {
      timer = setTimeout(() => resolve(`timeout at ${stage}: no answer within ${SECONDS} s`), SECONDS * 1000);
      worker.on("error", reject).on("message", (note) => (note.stage ? (stage = note.stage) : resolve(note.failure)));
    });
    clearTimeout(timer);
    worker.removeAllListeners("error").removeAllListeners("message");
    if (failure) write(path.join(outputs, folder, "error.txt"), `${failure}\n`);
    if (/^(crash|timeout)/.test(failure)) {
      await worker.terminate();
      worker = undefined;
    }
  }
  await worker?.terminate();
}

/** Returns the text of error.txt, which is empty if the case has run. */
async function failureOf(...paths) {
  try {
    await runCase(...paths);
    return "";
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return error.message;
  }
}

ort.env.wasm.numThreads = 1;
const paths = process.argv.slice(2);
if (!isMainThread) {
  parentPort.on("message", async (given) => parentPort.postMessage({ failure: await failureOf(...given) }));
} else if (paths.length === 3) {
  const failure = await failureOf(...paths);
  if (failure) write(path.join(paths[2], "error.txt"), `${failure}\n`);
  process.exit(failure ? 1 : 0);
} else {
  await runExport(...paths);
}
