// Draw the page from the URL, and turn the controls' changes into changes of the URL.

const VIEWS = [
  { name: "", title: "Faults", build: faultsView, oneSided: true, present: columns.length },
  { name: "ops", title: "Ops", build: opsView, statuses: true, present: columns.length },
  { name: "workloads", title: "Workloads", build: workloadsView, statuses: true, present: data.workloads.length },
  { name: "cross", title: "Cross-comparison", build: crossView, present: columns.length },
  { name: "changes", title: "Changes", build: changesView, present: columns.length },
  { name: "bench", title: "Benchmarks", build: benchView, unfiltered: true, present: data.benchmarks.length },
  { name: "apple", title: "Apple GPUs", build: appleView, unfiltered: true, present: columns.length && data.absentAppleGpus.length },
].filter((view) => view.present);

const form = $("filters");
let drawn = null;
let typedAt = null;

function showOptions(name, values) {
  // A link may name a dtype that no result has: it stays selected, and nothing matches.
  const options = ["", ...new Set([...values, state[name]].filter(Boolean))];
  fill(form.elements[name], options.map((value) => h("option", { value }, value || "all"))).value = state[name];
}

function renderControls(view) {
  fill($("views"), VIEWS.map((other) => {
    const href = link({ ...NO_CELL, view: other.name, ...(other.oneSided && { side: "own", status: "" }) });
    return h("a", { href, "aria-current": other === view && "page" }, other.title);
  }));
  if (form.elements.q.value !== state.q) form.elements.q.value = state.q;
  form.elements.side.value = state.side;
  showOptions("dtype", labels.dtype);
  showOptions("check", labels.check);
  showOptions("status", STATUS_FILTERS);
  form.hidden = view.unfiltered;
  form.querySelector(".switch").hidden = view.oneSided;
  form.elements.status.parentElement.hidden = !view.statuses;
  $("legend").hidden = !view.statuses && !view.oneSided;
  $("clear").href = link({ ...NO_CELL, ...NO_FILTERS });
  $("clear").hidden = form.hidden || !Object.keys(NO_FILTERS).some((key) => state[key]);
}

/** Redraw, and give the focus back to the link or control that stands where the focused one stood. */
function keepingFocus(draw) {
  const focused = document.activeElement;
  const region = focused.closest("#views, #view");
  const controls = () => [...region.querySelectorAll("a, select")];
  const place = region && controls().indexOf(focused);
  const scrolled = $("view").querySelector(".scroll")?.scrollLeft ?? 0;
  draw();
  $("view").querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (region) controls()[place]?.focus({ preventScroll: true });
}

function render() {
  readState();
  const view = VIEWS.find((candidate) => candidate.name === state.view) ?? VIEWS[0];
  const chosen = selection();
  // Opening or closing a cell leaves the table as it is, with its scroll position and its focus.
  if (drawn !== link(NO_CELL)) {
    drawn = link(NO_CELL);
    keepingFocus(() => {
      renderControls(view);
      $("showing").textContent = "";
      fill($("view"), (!view.unfiltered && searchProblem(chosen)) || view.build(chosen));
    });
  }
  renderPanel(chosen);
}

form.addEventListener("input", ({ target }) => {
  // A search is one step of the history, however many keys it takes.
  go({ [target.name]: target.value }, { replace: target.name === "q" && typedAt === location.href });
  typedAt = target.name === "q" && target.value ? location.href : null;
});
form.addEventListener("submit", (event) => event.preventDefault());
$("cases").addEventListener("cancel", () => go(NO_CELL));
$("cases").addEventListener("click", ({ target }) => target === $("cases") && go(NO_CELL));
addEventListener("hashchange", render);
addEventListener("scroll", pinWideHeaders, { passive: true });
document.addEventListener("click", (event) => {
  // A bare "#" would scroll to the top.
  const anchor = event.target.closest("a[href='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(DEFAULTS);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input[type=search]") || $("cases").open) return;
  event.preventDefault();
  form.elements.q.focus();
});

if (columns.length) $("extent").textContent = `${counted(labels.op.length, "op")}, ${counted(everyCase.length, "case")}.`;
fill($("summary"), newestFirst(columns).map(summaryCard), appleCard()).hidden = !columns.length;
fill($("legend"), legend());
render();
