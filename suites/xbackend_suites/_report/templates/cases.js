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

const ERROR_MEANING = "The error is the worst element's distance from the float64 reference, in roundings of its dtype "
  + "at that element's scale. The bound is the largest error that passes.";

function sideEvidence(column, side, index, evidence) {
  const { error, message } = evidence[side];
  const bound = evidence.bound == null ? "" : `, bound ${figure(evidence.bound)}`;
  return [
    h("dt", SIDE_TITLES[side]),
    h("dd", caseBadge(column, side, index), " ",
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
  const [raw, adapter] = ["own", "adapter"].map((side) => caseBadge(column, side, index));
  const outcome = statusOf(column, "own", index) === "not run" ? raw : [raw, h("span.arrow", " → "), adapter];
  function content() {
    const evidence = evidenceOf(column, index);
    if (!evidence) return h("p.fine", MEANINGS["not run"]);
    const { route, call, own, adapter } = evidence;
    const others = otherOutputs(column, index), cause = column.faults.get(index)?.cause;
    return h("dl.evidence",
      call && [h("dt", "Call"), h("dd", callOf(index, call))],
      sideEvidence(column, "own", index, evidence),
      sideEvidence(column, "adapter", index, evidence),
      (own.error ?? adapter.error) != null && [h("dt"), h("dd.fine", ERROR_MEANING)],
      cause && !state.cause && [h("dt", "Cause"), h("dd", causeLink(column, cause))],
      route && [h("dt", "Route"), h("dd", route, ROUTES.has(route) && h("span.measure", ` (${ROUTES.get(route)})`))],
      others.length > 0 && [h("dt", state.side === "own" ? "Own output vs" : "Adapter's output vs"), h("dd.totals", others)],
      h("dt", "Reproduce"),
      h("dd", reproduction(column, index)),
      !state.case && [h("dt"), h("dd.fine", caseLink(column, index, "Link to this case"))]);
  }
  return h("li", lazyDetails([h("code", data.ids[index]), h("span.outcome", outcome)], content, open));
}

/** The cell by dtype and check. An entry narrows the list below it, and nothing outside the panel. */
function breakdown(column, cases) {
  const present = (field) => [...groupBy(cases, (index) => data.cases[field][index])].sort(([a], [b]) => a - b);
  const checks = present("check").map(([key]) => key);
  const dtypes = present("dtype");
  if (checks.length * dtypes.length < 2) return null;
  const rows = dtypes.map(([dtype, members]) => h("tr", rowHeader(labels.dtype[dtype]), checks.map((check) => {
    const entry = members.filter((index) => data.cases.check[index] === check);
    if (!entry.length) return h("td.fine", "no cases");
    const { colour, content } = verdict(column, state.side, entry);
    const [cellDtype, cellCheck] = [labels.dtype[dtype], labels.check[check]];
    const current = cellDtype === state.cellDtype && cellCheck === state.cellCheck;
    const href = link(current ? WHOLE_CELL : { cellDtype, cellCheck });
    return h(`td.cell.${slug(colour)}`, h("a", { href, tabindex: -1, "aria-current": current && "true" }, content));
  })));
  const head = [columnHeader("dtype"), checks.map((check) => columnHeader(labels.check[check]))];
  return withArrowKeys(table("This cell by dtype and check", head, rows, "matrix.compact"));
}

function totals(column, side, cases) {
  const { counts } = tally(column, side, cases);
  const present = statuses.filter((status) => counts[status]);
  return [h("dt", SIDE_TITLES[side]), h("dd", present.map((status) => [countBadge(status, counts[status]), " "]))];
}

function caseList(column, cases) {
  const opened = new Set(cases.slice(0, 3).filter((index, place) => !place || statusOf(column, "own", index) !== "pass"));
  const narrowed = state.cellDtype && [`${state.cellDtype} ${state.cellCheck} only. `, h("a", { href: link(WHOLE_CELL) }, "Show the rest")];
  return [
    h("h3", counted(cases.length, "case"), h("span.fine", narrowed || "worst first · framework's own → through the adapter")),
    paged(cases, (index) => caseItem(column, index, opened.has(index))),
  ];
}

function cellBody(column, cases) {
  if (!cases.length) return nothingMatches();
  const inEntry = (index) => labelOf("dtype", index) === state.cellDtype && labelOf("check", index) === state.cellCheck;
  const listed = cases.filter((index) => state.case || (hasChosenStatus(column, index) && (!state.cellDtype || inEntry(index))));
  // What the adapter gets wrong comes before all else.
  const rank = (index) => rankOf(column, "own", index) - 1000 * isFault(statusOf(column, "adapter", index));
  return [
    h("dl.evidence", totals(column, "own", cases), totals(column, "adapter", cases)),
    breakdown(column, cases),
    caseList(column, listed.sort((a, b) => rank(a) - rank(b))),
  ];
}

function causeBody(column, cause) {
  const elsewhere = columns.filter((other) => other !== column && other.causes.some(({ name }) => name === state.cause));
  return [
    cause ? faultEvidence(column, cause) : h("p.empty", "No case of this column shows that cause."),
    elsewhere.length > 0 && h("p.steps", "Also on", elsewhere.map((other) => h("a", { href: link({ backend: other.key }) }, other.name))),
    cause && caseList(column, cause.cases),
  ];
}

/** A link that names a case or a cause needs no column: it gets the first that has it. */
function panelColumn() {
  if (state.backend) return columnNamed(state.backend);
  const index = data.ids.indexOf(state.case);
  return columns.find((column) => column.causes.some(({ name }) => name === state.cause) || column.faults.has(index))
    ?? columns.find((column) => index >= 0 && statusOf(column, "own", index) !== "not run");
}

function panel(chosen, subject) {
  const column = panelColumn();
  const cause = column && causesAmong(column).find(({ name }) => name === state.cause);
  const field = state.op ? "op" : "workload";
  const cases = state.case ? everyCase.filter((index) => data.ids[index] === state.case)
    : chosen.cases.filter((index) => labelOf(field, index) === subject);
  const filters = !state.case && !state.cause && joined(state.q && `“${state.q}”`, state.dtype, state.check, state.status);
  const machine = column && joined(cause && column.name, column.chip, column.platform, column.os_release, day(column));
  return h("div.panel",
    h("header",
      h("h2", { id: "cases-title" }, cause ? [badge(cause.severity), " ", cause.title]
        : [h("code", subject), (column || state.backend) && [" on ", column?.name ?? state.backend]], " ", column && incompleteMark(column)),
      h("button.close", { type: "button", "aria-label": "Close", click: () => go(NO_CELL) }, "✕"),
      machine && h("p.fine", machine),
      filters && h("p.fine", `Filtered by ${filters}. `, h("a", { href: link(NO_FILTERS) }, "Show all"))),
    !column ? h("p.empty", state.backend ? "This matrix has no such column." : "This matrix has no such case or cause.")
      : state.cause ? causeBody(column, cause) : cellBody(column, cases));
}

let panelShown = null;

function renderPanel(chosen) {
  const dialog = $("cases");
  const subject = state.cause || state.case || (state.backend && (state.op || state.workload));
  if (!subject) return dialog.open && dialog.close();
  const stays = dialog.open && panelShown === link(WHOLE_CELL);
  const entries = () => [...dialog.querySelectorAll("td a")];
  const [scrolled, focused, height] = [dialog.scrollTop, entries().indexOf(document.activeElement), dialog.scrollHeight];
  panelShown = link(WHOLE_CELL);
  fill(dialog, panel(chosen, subject));
  if (!dialog.open) dialog.showModal();
  // A shorter list must not pull the table from under the pointer.
  if (stays) dialog.firstChild.style.minHeight = `${Math.min(height, scrolled + dialog.clientHeight)}px`;
  dialog.scrollTop = stays ? scrolled : 0;
  ((stays && entries()[focused]) || dialog.querySelector(".close")).focus({ preventScroll: true });
}
