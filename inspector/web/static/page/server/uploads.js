// Sends files to the server.
import { redraw } from "../drawing.js";
import { catalogue } from "../state/catalogue.js";
import { newId } from "../state/lanes.js";
import { call, sendFile } from "./calls.js";

// A GGUF's tokenizer is in its first megabytes, and the rest is weights.
const GGUF_HEAD = 64e6;
// Any other .bin may be a file of token ids.
const WEIGHTS = /\.(safetensors|pt|pth|ckpt|onnx|h5|msgpack)$|(model|optimizer|scheduler|training_args|rng_state).*\.bin$/i;
const FAILED = "The upload failed: the server is busy or gone. Choose the files again in a moment.";

/** What is on its way, in words. @type {Set<{ text: string }>} */
export const uploading = new Set();
/** @type {Promise<unknown>} */
let lastKept = Promise.resolve();

/**
 * The state goes on changing while files travel, so `fields` is asked only once they are there. `use` takes the answer
 * before the next upload is kept, which may add to this one.
 * @param {"keep_upload" | "keep_dataset" | "take_files" | "read_serving"} name
 * @param {File[]} files
 * @param {() => object} fields
 * @param {(answer: Answer) => unknown} use
 */
export async function upload(name, files, fields, use) {
  const wanted = files.filter((file) => !WEIGHTS.test(file.name));
  if (files.length && !wanted.length) return use({ error: "These are a model's weights. Give its tokenizer's files." });
  const parts = wanted.map((file) => (/\.gguf$/i.test(file.name) ? file.slice(0, GGUF_HEAD) : file));
  const limit = ["keep_upload", "read_serving"].includes(name) ? catalogue.upload_bytes : catalogue.dataset_bytes;
  if (limit && parts.reduce((sum, part) => sum + part.size, 0) > limit) {
    return use({ error: `That is more than this server's limit of ${limit / 1e6} MB. Upload a part of it.` });
  }
  const entry = { text: `Uploading ${wanted.length === 1 ? wanted[0].name : "the files"}…` };
  uploading.add(entry);
  redraw();
  // Gradio keeps equal files of one name in one place, where two visitors would take each other's.
  const sent = await Promise.all(parts.map((part) => sendFile(new File([part], newId())))).catch(() => null);
  const request = { paths: sent?.map(({ path }) => path), names: wanted.map((file) => file.name) };
  const kept = lastKept.then(async () => use(sent ? await call(name, { ...request, ...fields() }) : { error: FAILED }));
  lastKept = kept.catch(() => {});
  await kept.finally(() => {
    uploading.delete(entry);
    redraw();
  });
}
