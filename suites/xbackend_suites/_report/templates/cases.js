// The panel that a cell opens: its cases, with their evidence.

const ROUTES = new Map(Object.entries({
  native: "the framework's op", composed: "built from other ops", upcast: "computed in float32",
  host: "run on the CPU", custom: "a replaced op", missing: "not available",
}));

function figure(value) {
  if (typeof value === "string") return value;
  const size = Math.abs(value);
  return size >= 1e5 || (size > 0 && size < 1e-3) ? value.toExponential(2) : String(value);
}

function sideEvidence(column, side, index, evidence) {
  const { error, message } = evidence[side];
  const bound = evidence.bound == null ? "" : `, bound ${figure(evidence.bound)}`;
  return [
    h("dt", SIDE_TITLES[side]),
    h("dd", badge(statusOf(column, side, index)), " ",
      error != null && h("span.measure", `error ${figure(error)}${bound}`), message && h("p.message", message)),
  ];
}

function commandLine(command) {
  const code = h("code", command);
  const button = h("button", { type: "button", click: copy }, "Copy");
  async function copy() {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // The clipboard may be closed to a page opened from disk.
    }
  }
  return h("div.command", code, button);
}

function caseItem(column, index, open) {
  const [raw, adapter] = ["own", "adapter"].map((side) => statusOf(column, side, index));
  const outcome = raw === "not run" ? badge(raw) : [badge(raw), h("span.arrow", " → "), badge(adapter)];
  function content() {
    const evidence = evidenceOf(column, index);
    if (!evidence) return h("p.fine", MEANINGS["not run"]);
    const { route } = evidence;
    const others = otherOutputs(column, index);
    return h("dl.evidence",
      sideEvidence(column, "own", index, evidence),
      sideEvidence(column, "adapter", index, evidence),
      route && [h("dt", "Route"), h("dd", route, ROUTES.has(route) && h("span.measure", ` (${ROUTES.get(route)})`))],
      others.length > 0 && [h("dt", state.side === "own" ? "Own output vs" : "Adapter's output vs"), h("dd.totals", others)],
      h("dt", "Reproduce"),
      h("dd", commandLine(reproCommand(column, index))));
  }
  return h("li", lazyDetails([h("code", data.ids[index]), h("span.outcome", outcome)], content, open));
}

/** The cell by dtype and check. Each entry narrows the filters to itself. */
function breakdown(column, cases) {
  const present = (field) => [...groupBy(cases, (index) => data.cases[field][index])].sort(([a], [b]) => a - b);
  const checks = present("check").map(([key]) => key);
  const dtypes = present("dtype");
  if (checks.length * dtypes.length < 2) return null;
  const rows = dtypes.map(([dtype, members]) => h("tr", rowHeader(labels.dtype[dtype]), checks.map((check) => {
    const entry = members.filter((index) => data.cases.check[index] === check);
    if (!entry.length) return h("td.fine", "no cases");
    const { worst, content } = verdict(column, state.side, entry);
    const href = link({ dtype: labels.dtype[dtype], check: labels.check[check] });
    return h(`td.cell.${slug(worst)}`, h("a", { href, tabindex: -1 }, content));
  })));
  const head = [columnHeader("dtype"), checks.map((check) => columnHeader(labels.check[check]))];
  return withArrowKeys(table("This cell by dtype and check", head, rows, "matrix.compact"));
}

function totals(column, side, cases) {
  const { counts } = tally(column, side, cases);
  const present = statuses.filter((status) => counts[status]);
  return [h("dt", SIDE_TITLES[side]), h("dd", present.map((status) => [countBadge(status, counts[status]), " "]))];
}

function panelBody(column, cases) {
  if (!cases.length) return nothingMatches();
  const severity = (index) => Math.min(...["own", "adapter"].map((side) => column[side].charCodeAt(index)));
  const listed = cases.filter((index) => state.case || hasChosenStatus(column, index));
  listed.sort((a, b) => severity(a) - severity(b));
  const opened = new Set(listed.slice(0, 3).filter((index, place) => !place || statusOf(column, "own", index) !== "pass"));
  return [
    h("dl.evidence", totals(column, "own", cases), totals(column, "adapter", cases)),
    breakdown(column, cases),
    h("h3", counted(listed.length, "case"), h("span.fine", "worst first · framework's own → through the adapter")),
    paged(listed, (index) => caseItem(column, index, opened.has(index))),
  ];
}

function renderPanel(chosen) {
  const dialog = $("cases");
  const subject = state.case || state.op || state.workload;
  if (!state.backend || !subject) return dialog.open && dialog.close();
  const column = columnNamed(state.backend);
  const field = state.op ? "op" : "workload";
  const cases = state.case ? everyCase.filter((index) => data.ids[index] === state.case)
    : chosen.cases.filter((index) => labelOf(field, index) === subject);
  const filters = !state.case && joined(state.q && `“${state.q}”`, state.dtype, state.check, state.status);
  const close = h("button.close", { type: "button", "aria-label": "Close", click: () => go(NO_CELL) }, "✕");
  fill(dialog, h("div.panel",
    h("header",
      h("h2", { id: "cases-title" }, h("code", subject), " on ", state.backend, " ", column && incompleteMark(column)),
      close,
      column && h("p.fine", joined(column.chip, column.platform, column.os_release, day(column))),
      filters && h("p.fine", `Filtered by ${filters}. `, h("a", { href: link(NO_FILTERS) }, "Show all"))),
    column ? panelBody(column, cases) : h("p.empty", "This matrix has no such column.")));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  close.focus();
}
