// The summary cards, and the tables of ops and of workloads.

const BAR_ORDER = ["pass", "differs", "unsupported", "error", "fail", "timeout", "crash", "not run"];
const MEANINGS = {
  pass: "Right, within the bound.",
  differs: "Right, but the bits depend on the batch, or the framework documents another convention.",
  unsupported: "The framework has no such kernel, or the device no such dtype.",
  fail: "A wrong answer.",
  error: "Any other exception.",
  crash: "The process died.",
  timeout: "No answer in time.",
  "not run": "No result. This says nothing about the framework.",
};

const day = (column) => column.date?.slice(0, 10) || "undated";
const joined = (...parts) => parts.filter(Boolean).join(" · ");
/** What the name adds to backend and release, where several columns share those. */
const qualifier = (column) => column.name.slice(`${column.backend} ${column.version}`.length).trim();
const incompleteMark = (column) => !column.complete && h("span.flag", "incomplete");

function summarySide(column, side) {
  const { counts, faults, ran } = tally(column, side, everyCase);
  const present = BAR_ORDER.filter((status) => status !== "not run" && counts[status]);
  const description = present.map((status) => `${number(counts[status])} ${status}`).join(", ");
  const segments = present.map((status) => sized(h(`span.${slug(status)}`), "flexGrow", counts[status]));
  const href = link({ ...DEFAULTS, q: `${column.backend} ${column.version}`, side, status: "any fault" });
  const lesser = ["differs", "unsupported"].filter((status) => counts[status]);
  return h("div.side",
    h("div.line", h("span", SIDE_TITLES[side]),
      faults ? h("a.faults", { href, click: () => $("views").scrollIntoView() }, badge("fail", counted(faults, "fault")))
        : ran ? badge("pass", "no faults") : badge("not run")),
    h("div.bar", { role: "img", "aria-label": description || "not run", title: description }, segments),
    h("div.fine", joined(`${number(counts.pass)} pass`, ...lesser.map((status) => `${number(counts[status])} ${status}`))));
}

function summaryCard(column) {
  const notRun = tally(column, "own", everyCase).counts["not run"];
  const scope = column.scope === "filtered" ? "filtered" : `${column.scope} profile`;
  return h("article.card",
    h("h2", column.backend, " ", h("span.release", column.version), " ", incompleteMark(column)),
    h("p.fine", joined(column.chip, column.platform, day(column))),
    summarySide(column, "own"),
    summarySide(column, "adapter"),
    notRun > 0 && h("p.fine", `${counted(notRun, "case")} not run (${scope})`),
    column.gaps.map((gap) => h("p.fine.warning", `${gap}.`)));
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
    if (raw !== "not run" && !isRight(raw)) lacking++;
    if (isRepaired(raw, adapter)) repaired++;
    if (isFault(adapter)) broken++;
  }
  if (state.side === "adapter") return repaired > 0 && h("span.note", `${number(repaired)} repaired`);
  if (broken) return h("span.note.bad", `✕ adapter: ${counted(broken, "fault")}`);
  if (!repaired) return null;
  return h("span.note.good", `✓ adapter fixes ${repaired === lacking ? "it" : `${repaired} of ${lacking}`}`);
}

function verdict(column, side, cases) {
  const { counts, worst, ran } = tally(column, side, cases);
  const share = counts[worst] === ran ? number(ran) : `${number(counts[worst])}/${number(ran)}`;
  return { worst, ran, content: h("span.line", badge(worst), " ", ran > 0 && h("span.count", share)) };
}

function matrixCell(column, cases, target) {
  const { worst, ran, content } = verdict(column, state.side, cases);
  const faded = !cases.some((index) => hasChosenStatus(column, index));
  const href = link({ ...NO_CELL, backend: column.name, ...target });
  const missing = ran > 0 && ran < cases.length && h("span.note", `${number(cases.length - ran)} not run`);
  return h(`td.cell.${slug(worst)}.${faded ? "faded" : ""}`,
    h("a", { href, tabindex: -1 }, content, " ", otherSideNote(column, cases), " ", missing));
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
  $("showing").textContent = `${counted(groups.length, field)}, ${counted(total, "case")}. A cell gives its worst status and opens on its cases.`;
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
