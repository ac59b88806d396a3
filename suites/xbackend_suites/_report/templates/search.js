// The search: each word is read as a dtype, check, backend, device, release, machine or op, or else as part of a case id.

const SYNONYMS = new Map(Object.entries({
  backward: "gradient", grad: "gradient", gradients: "gradient", forward: "correctness",
  pytorch: "torch", mx: "mlx", paddlepaddle: "paddle",
  bf16: "bfloat16", fp16: "float16", half: "float16", fp32: "float32", fp64: "float64", double: "float64",
  cumsum: "cumulative_sum", cumprod: "cumulative_prod", cat: "concat", concatenate: "concat", clamp: "clip",
  gather: "take_along_axis", index_select: "take", sdpa: "attention", scaled_dot_product_attention: "attention",
  adam: "optimizer_step", adamw: "optimizer_step", sgd: "optimizer_step", crossentropyloss: "cross_entropy",
}));
const FILLERS = new Set("does do is are work works on in the a an of with for and nn functional f linalg core fast optim optimizers".split(" "));
const APPLE_WORDS = /^(apple|mac|macos|macbook|silicon|metal|mps|m\d|torch-mps|mlx-gpu)$/;

const squeezed = (text) => text.toLowerCase().replaceAll("_", "");
const startsAt = (text, word) => text.toLowerCase().startsWith(word);

/** Punctuation parts words, but for what releases and case ids hold. "layer norm" is one word. */
function searchWords(text) {
  const pieces = text.toLowerCase().split(/[^\p{L}\p{N}_.+=^/-]+|\.(?!\d)|(?<!\d)\.|==/u);
  const words = pieces.map((piece) => piece.replace(/^[-+=/]+|[-+=/]+$/g, "")).filter((word) => word && !FILLERS.has(word));
  const ops = new Set(labels.op.map(squeezed));
  return words.reduce((kept, word) =>
    (kept.length && ops.has(squeezed(kept.at(-1) + word)) ? [...kept.slice(0, -1), kept.at(-1) + word] : [...kept, word]), []);
}

/** The first way to read a word that finds anything: a field, and its values or columns. */
function readWord(word, typed) {
  const where = (test) => columns.filter(test);
  const release = word.replace(/^v(?=\d)/, "");
  const isRelease = ({ version }) => /^\d/.test(release) && startsAt(version, release) && !/\d/.test(version[release.length] ?? "");
  if (APPLE_WORDS.test(word)) {
    const wanted = { mps: "mps", "torch-mps": "mps", metal: "gpu", "mlx-gpu": "gpu" }[word];
    return ["machine", where(({ platform, device, chip }) =>
      platform?.startsWith("darwin") && (!wanted || device === wanted) && (!/^m\d/.test(word) || chip?.toLowerCase().includes(word)))];
  }
  const readings = [
    () => ["dtype", labels.dtype.filter((dtype) => dtype === word)],
    () => ["check", labels.check.filter((check) => check === word)],
    () => ["device", where(({ device }) => device.toLowerCase() === word || (word === "gpu" && device !== "cpu"))],
    () => ["version", where(isRelease)],
    () => ["op", labels.op.filter((op) => squeezed(op) === squeezed(word))],
    () => ["backend", where(({ backend }) => backend.toLowerCase() === word)],
    () => ["backend", where(({ backend }) => word.length > 2 && startsAt(backend, word))],
    () => ["dtype", labels.dtype.filter((dtype) => word.length > 2 && startsAt(dtype, word))],
    () => ["op", labels.op.filter((op) => squeezed(op).includes(squeezed(word)))],
    () => ["check", labels.check.filter((check) => startsAt(check, word))],
    () => ["id", data.ids.some((id) => id.toLowerCase().includes(typed)) ? [typed] : []],
    () => ["machine", where((column) => joined(column.backend, column.chip, column.platform).toLowerCase().includes(word))],
  ];
  return readings.reduce((found, read) => (found[1].length ? found : read()), ["", []]);
}

function parseSearch(text) {
  const search = { dtype: [], check: [], op: [], id: [], backend: [], device: [], version: [], machine: [], unknown: [] };
  const words = searchWords(text);
  for (const typed of words) {
    // "backward" alone is the op of that name; beside other words, it asks for the gradient.
    const word = words.length === 1 && labels.op.includes(typed) ? typed : SYNONYMS.get(typed) ?? typed;
    const [field, values] = readWord(word, typed);
    if (values.length) search[field].push(...values);
    else search.unknown.push(typed);
  }
  return { ...search, words };
}

/** The cases and columns that the search and the dtype and check filters leave. */
function selection() {
  const search = parseSearch(state.q);
  const allows = (field, value) => !search[field].length || search[field].includes(value);
  let cases = search.unknown.length ? [] : everyCase;
  for (const field of ["op", "dtype", "check"]) {
    const chosen = field === "op" ? "" : state[field];
    const kept = labels[field].map((value) => allows(field, value) && (!chosen || chosen === value));
    if (!kept.every(Boolean)) cases = cases.filter((index) => kept[data.cases[field][index]]);
  }
  for (const word of search.id) cases = cases.filter((index) => data.ids[index].toLowerCase().includes(word));
  const shown = columns.filter((column) => ["backend", "device", "version", "machine"].every((field) => allows(field, column)));
  return { cases, shown, search };
}

/** What stands in place of a view where the search can't be answered. */
function searchProblem({ shown, search: { unknown, words } }) {
  if (unknown.some((word) => APPLE_WORDS.test(word)) && data.absentAppleGpus.length) return appleView();
  if (!unknown.length) {
    return !shown.length && columns.length > 0 && h("p.empty", "No results are of that backend, release and machine together.");
  }
  const rest = words.filter((word) => !unknown.includes(word)).join(" ");
  return h("p.empty",
    `Nothing here is called ${unknown.map((word) => `“${word}”`).join(" or ")}: no op, dtype, backend, release or case. That is not a pass. `,
    rest && h("a", { href: link({ q: rest }) }, `Search for “${rest}”`));
}
