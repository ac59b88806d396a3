// What is shown lives in the URL's fragment and nowhere else, so that every view and cell can be linked to.

const NO_FILTERS = { q: "", dtype: "", check: "", status: "" };
const WHOLE_CELL = { cellDtype: "", cellCheck: "" };
const NO_CELL = { backend: "", op: "", workload: "", case: "", cause: "", ...WHOLE_CELL };
const DEFAULTS = { view: "", side: "own", ...NO_FILTERS, left: "", right: "", from: "", to: "", ...NO_CELL };
const STATUS_FILTERS = ["any fault", ...data.severities, "repaired", ...statuses];
let state = { ...DEFAULTS };

function readState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  state = Object.fromEntries(Object.keys(DEFAULTS).map((key) => [key, parameters.get(key) ?? DEFAULTS[key]]));
  if (state.side !== "adapter") state.side = "own";
  if (!STATUS_FILTERS.includes(state.status)) state.status = "";
  if (!state.view && (state.side === "adapter" || state.status)) state.view = "ops";
}

function link(changes) {
  const entries = Object.entries({ ...state, ...changes }).filter(([key, value]) => value !== DEFAULTS[key]);
  return `#${new URLSearchParams(entries)}`;
}

function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", link(changes));
  render();
}

function hasChosenStatus(column, index) {
  if (!state.status) return true;
  if (state.status === "repaired") return isRepaired(statusOf(column, "own", index), statusOf(column, "adapter", index));
  if (data.severities.includes(state.status)) return severityOf(column, state.side, index) === state.status;
  const status = statusOf(column, state.side, index);
  return state.status === "any fault" ? isFault(status) : status === state.status;
}
