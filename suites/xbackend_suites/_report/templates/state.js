// What is shown lives in the URL's fragment and nowhere else, so that every view and cell can be linked to.

const NO_FILTERS = { q: "", dtype: "", check: "", status: "" };
const NO_CELL = { backend: "", op: "", workload: "", case: "" };
const DEFAULTS = { view: "", side: "own", ...NO_FILTERS, left: "", right: "", from: "", to: "", ...NO_CELL };
const STATUS_FILTERS = ["any fault", "repaired", ...statuses];
let state = { ...DEFAULTS };

function readState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  state = Object.fromEntries(Object.keys(DEFAULTS).map((key) => [key, parameters.get(key) ?? DEFAULTS[key]]));
  if (state.side !== "adapter") state.side = "own";
  if (!STATUS_FILTERS.includes(state.status)) state.status = "";
}

function link(changes) {
  const entries = Object.entries({ ...state, ...changes }).filter(([key, value]) => value !== DEFAULTS[key]);
  return `#${new URLSearchParams(entries)}`;
}

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", link(changes));
  render();
}

const SYNONYMS = new Map(Object.entries({
  backward: "gradient", grad: "gradient", gradients: "gradient", forward: "correctness", pytorch: "torch",
  bf16: "bfloat16", fp16: "float16", half: "float16", fp32: "float32", fp64: "float64",
}));
const FILLERS = new Set(["does", "do", "work", "works", "on", "in", "the", "of", "with", "for"]);

/** Read each word as a dtype, check, backend, device, release, op, or else part of a case id. */
function parseSearch(text) {
  const search = { dtype: [], check: [], op: [], backend: [], device: [], version: [], id: [] };
  const among = (values, word) => values.filter((value) => value.toLowerCase() === word);
  const ofColumns = (field) => columns.map((column) => column[field]);
  const words = text.toLowerCase().split(/[\s?]+/).filter((word) => word && !FILLERS.has(word));
  for (const typed of words) {
    // "backward" alone is the op of that name; beside other words, it asks for the gradient.
    const word = words.length === 1 && labels.op.includes(typed) ? typed : SYNONYMS.get(typed) ?? typed;
    const readings = [
      ["dtype", among(labels.dtype, word)],
      ["check", among(labels.check, word)],
      ["device", among(ofColumns("device"), word)],
      ["version", among(ofColumns("version"), word)],
      ["op", among(labels.op, word)],
      ["backend", among(ofColumns("backend"), word)],
      ["op", labels.op.filter((op) => op.toLowerCase().includes(word))],
      ["backend", ofColumns("backend").filter((name) => name.toLowerCase().includes(word))],
      ["dtype", labels.dtype.filter((dtype) => dtype.startsWith(word))],
      ["check", labels.check.filter((check) => check.startsWith(word))],
      ["id", [typed]],
    ];
    const [field, values] = readings.find(([, found]) => found.length);
    search[field].push(...values);
  }
  return search;
}

/** The cases and columns that the search and the dtype and check filters leave. */
function selection() {
  const search = parseSearch(state.q);
  const allows = (field, value) => !search[field].length || search[field].includes(value);
  let cases = everyCase;
  for (const field of ["op", "dtype", "check"]) {
    const chosen = field === "op" ? "" : state[field];
    const kept = labels[field].map((value) => allows(field, value) && (!chosen || chosen === value));
    if (!kept.every(Boolean)) cases = cases.filter((index) => kept[data.cases[field][index]]);
  }
  for (const word of search.id) cases = cases.filter((index) => data.ids[index].toLowerCase().includes(word));
  const fields = ["backend", "device", "version"];
  return { cases, shown: columns.filter((column) => fields.every((field) => allows(field, column[field]))) };
}

function hasChosenStatus(column, index) {
  if (!state.status) return true;
  if (state.status === "repaired") return isRepaired(statusOf(column, "own", index), statusOf(column, "adapter", index));
  const status = statusOf(column, state.side, index);
  return state.status === "any fault" ? isFault(status) : status === state.status;
}
