// The tables of ops and of workloads.

const MEANINGS = {
  serious: "A fault on input that real programs meet: ordinary values, zeros, ties and masks.",
  edge: "A fault only at the extremes (overflow, signed zeros, NaN, empty axes), or on input that should be refused.",
  documented: "The framework's own docs state this result, or call it undefined.",
  pass: "Right, within the bound.",
  differs: "Right, but the bits depend on the batch, or the framework documents another convention.",
  unsupported: "The framework has no such kernel.",
  "not on device": "The device has no such dtype, or no compiler. These cases don't colour a cell.",
  fail: "A wrong answer.",
  error: "Any other exception.",
  crash: "The process died.",
  timeout: "No answer in time.",
  partial: "Right as far as it was run, which was not all the way.",
  "not run": "No result. This says nothing about the framework.",
};

const day = (column) => column.date?.slice(0, 10) || "undated";
const joined = (...parts) => parts.filter(Boolean).join(" · ");
/** What the name adds to backend and release, where several columns share those. */
const qualifier = (column) => column.name.slice(releaseOf(column).length).trim();
const isWholeRun = (column) => column.complete && column.scope !== "filtered";
const incompleteMark = (column) => !isWholeRun(column) && h("span.flag", column.complete ? "filtered" : "incomplete");

/** One case's status, coloured by its severity where it has one. */
function caseBadge(column, side, index) {
  const status = statusOf(column, side, index), severity = severityOf(column, side, index);
  return badge(status, joined(status, severity), severity ?? status);
}

function backendHeader(column) {
  return columnHeader(
    h("span.name", column.backend, " ", h("span.release", column.version)),
    qualifier(column) && h("span.fine", qualifier(column)),
    h("span.fine", joined(column.device, column.platform)),
    h("span.fine", day(column)),
    incompleteMark(column));
}

/** What the other side of the switch would show, where that is news. */
function otherSideNote(column, cases) {
  let lacking = 0, repaired = 0, broken = 0;
  for (const index of cases) {
    const raw = statusOf(column, "own", index), adapter = statusOf(column, "adapter", index);
    if (raw !== "not run" && raw !== "not on device" && !isRight(raw)) lacking++;
    if (isRepaired(raw, adapter)) repaired++;
    if (isFault(adapter)) broken++;
  }
  if (state.side === "adapter") return repaired > 0 && h("span.note", `${number(repaired)} repaired`);
  if (broken) return h("span.note.bad", `✕ adapter: ${counted(broken, "fault")}`);
  if (!repaired) return null;
  return h("span.note.good", `✓ adapter fixes ${repaired === lacking ? "it" : `${repaired} of ${lacking}`}`);
}

/** What a cell says and its colour. It is green or blue only if nothing is missing from it. */
function verdict(column, side, cases) {
  const { counts, worst, alike, ran } = tally(column, side, cases);
  const status = statusOf(column, side, worst), judged = ran - counts["not on device"] || ran;
  const partial = isRight(status) && (ran < cases.length || !column.wholeOps);
  const share = alike === judged ? number(judged) : `${number(alike)}/${number(judged)}`;
  return {
    colour: partial ? "partial" : severityOf(column, side, worst) ?? status,
    content: [
      h("span.line", partial ? badge("partial", status) : caseBadge(column, side, worst), " ", ran > 0 && h("span.count", share)),
      ran > 0 && ran < cases.length && [" ", h("span.note", `${number(cases.length - ran)} not run`)],
    ],
  };
}

function matrixCell(column, cases, target) {
  const { colour, content } = verdict(column, state.side, cases);
  const faded = !cases.some((index) => hasChosenStatus(column, index));
  const href = link({ ...NO_CELL, backend: column.key, ...target });
  const note = otherSideNote(column, cases);
  return h(`td.cell.${slug(colour)}.${faded ? "faded" : ""}`, h("a", { href, tabindex: -1 }, content, note && [" ", note]));
}

/** The table is one tab stop; the arrow keys move within it. */
function withArrowKeys(grid) {
  const first = grid.querySelector("td a");
  if (first) first.tabIndex = 0;
  grid.addEventListener("focusin", ({ target }) => {
    grid.querySelector("a[tabindex='0']")?.setAttribute("tabindex", -1);
    target.tabIndex = 0;
  });
  grid.addEventListener("keydown", (event) => {
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    const cell = event.target.closest("td");
    if (!step || !cell || event.altKey || event.metaKey) return;
    event.preventDefault();
    const row = cell.closest("tbody").rows[cell.parentElement.sectionRowIndex + step[0]];
    row?.cells[cell.cellIndex + step[1]]?.querySelector("a")?.focus();
  });
  return grid;
}

const nothingMatches = () => h("p.empty", "No case matches. Nothing is known here: that is not a pass.");

function groupedTable(field, heading, { cases, shown }) {
  const groups = [...groupBy(cases, (index) => data.cases[field][index])]
    .filter(([key, members]) => key >= 0 && shown.some((column) => members.some((i) => hasChosenStatus(column, i))))
    .sort(([a], [b]) => a - b);
  const total = groups.reduce((sum, [, members]) => sum + members.length, 0);
  $("showing").textContent = `${counted(groups.length, field)}, ${counted(total, "case")}. A cell gives its worst result and opens on its cases.`;
  if (!groups.length) return state.status && cases.length ? h("p.empty", "No case here has that status.") : nothingMatches();
  const rows = groups.map(([key, members]) =>
    h("tr", rowHeader(heading(key)), shown.map((column) => matrixCell(column, members, { [field]: labels[field][key] }))));
  const head = [columnHeader(field), shown.map(backendHeader)];
  return withArrowKeys(table(`Results by ${field} and backend`, head, rows, `matrix.by-${field}`));
}

const opsView = (chosen) => groupedTable("op", (key) => h("code", labels.op[key]), chosen);

function workloadsView(chosen) {
  const heading = (key) => [data.workloads[key].title, h("span.fine", data.workloads[key].description)];
  return groupedTable("workload", heading, chosen);
}

const legend = () => Object.entries(MEANINGS).map(([status, text]) => h("div", h("dt", badge(status)), h("dd", text)));
