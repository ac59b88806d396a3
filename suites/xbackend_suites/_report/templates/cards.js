// A card for each column, and one for the Apple GPUs while they have none.

const EARLIER_RELEASES = new Set(data.steps.map(([old]) => columns[old]));
const newestFirst = (some) => [...some].sort((a, b) => EARLIER_RELEASES.has(a) - EARLIER_RELEASES.has(b));
const toViews = () => $("views").scrollIntoView();

/** Finding nothing is green only after a whole run. */
function nothingFound(column, ran, what) {
  if (!ran) return badge("not run");
  return isWholeRun(column) ? badge("pass", `no ${what}`) : badge("partial", `no ${what} in what ran`);
}

function coverage(column, ran) {
  if (!column.complete) return column.gaps.map((gap) => h("p.fine.warning", `${gap}.`));
  const share = ran < everyCase.length ? `${number(ran)} of ${counted(everyCase.length, "case")}` : counted(ran, "case");
  return h("p.fine", `${share} run (${column.scope === "filtered" ? "filtered" : `${column.scope} profile`})`);
}

function summaryCard(column) {
  const causes = groupBy(causesAmong(column), ({ severity }) => severity);
  const count = (severity) => causes.get(severity)?.length ?? 0;
  const unknown = column.causes.filter(({ repair }) => !repair).length;
  const { faults, ran } = tally(column, "adapter", everyCase);
  const only = (changes, content) => h("a", { href: link({ ...DEFAULTS, q: releaseOf(column), ...changes }), click: toViews }, content);
  return h("article.card",
    h("h2", column.backend, " ", h("span.release", column.version), " ", incompleteMark(column)),
    h("p.fine", joined(column.chip, column.platform), " · ", h("span.day", day(column))),
    h("div.line", h("span", "Alone"),
      count("serious") ? only({}, badge("serious", counted(count("serious"), "serious cause"))) : nothingFound(column, ran, "serious faults")),
    causes.size > 0 && h("p.fine.lesser", `and ${count("edge")} edge, ${count("documented")} documented`),
    unknown > 0 && h("p.fine.lesser", `${counted(unknown, "op")} with no known cause`),
    h("div.line", h("span", "Adapter"),
      faults ? only({ view: "ops", side: "adapter", status: "any fault" }, badge("fail", `${counted(faults, "case")} wrong`))
        : nothingFound(column, ran, "faults")),
    coverage(column, ran));
}

function appleCard() {
  return data.absentAppleGpus.length > 0 && h("article.card.absent",
    h("h2", "Apple GPUs"),
    h("p.fine", data.absentAppleGpus.join(", ")),
    h("div.line", badge("not run"), h("a", { href: link({ ...DEFAULTS, view: "apple" }), click: toViews }, "What is known")),
    h("p.fine", "No results yet, which is not a pass."));
}

function appleView() {
  const shared = data.absentAppleGpus.flatMap((backend) => {
    const column = newestFirst(columns).find(({ framework }) => backend.startsWith(`${framework}-`));
    const causes = column ? causesAmong(column).filter((cause) => cause.anyDevice && cause.severity === "serious") : [];
    return causes.map((cause) => h("li", `${column.framework}: `, causeLink(column, cause)));
  });
  return h("div.prose",
    h("p", badge("not run"), ` This matrix has no results from a Mac for ${data.absentAppleGpus.join(" or ")}. `,
      "A column for a CPU or an NVIDIA GPU says little about them: they have kernels of their own."),
    h("h2", "Reported by others"),
    h("p", "From the frameworks' source, docs and bug reports. docs/apple.md, in xbackend's repository, has them all, with what the adapters do."),
    h("ul",
      h("li", "Neither GPU has float64."),
      h("li", "torch on MPS lacks much of the linear algebra, can abort on mixed dtypes, and ignores conjugation in complex products."),
      h("li", "MLX on Metal has no factorizations, and from the M5 on may round float32 products to TF32.")),
    shared.length > 0 && [
      h("h2", "Likely there too"),
      h("p", "These serious faults were found on other devices, and seem to be in code that all devices share."),
      h("ul", shared),
    ],
    h("h2", "Settle it on your Mac"),
    h("p", "In a clone of xbackend, after ", h("code", 'pip install ".[suite,torch,mlx]"'), ":"),
    commandLine(`xbackend run ${data.absentAppleGpus.map((backend) => `-b ${backend}`).join(" ")} --profile full`),
    h("p", "The run ends by saying how to send its results in."));
}
