// Each backend's own faults by root cause, worst first.

const FAULTS_AT_FIRST = 4;

const causeLink = (column, cause, text = cause.title) => h("a", { href: link({ ...NO_CELL, backend: column.key, cause: cause.name }) }, text);

/** The call, with the derivative that is taken of it. */
function callOf(index, call) {
  const derivative = data.ids[index].match(/(vjp-of-vjp|jvp-of-jvp|jvp)(-tangent-view)?$/)?.[1].replaceAll("-", " ") ?? "gradient";
  return [labelOf("check", index) === "gradient" && `${derivative} of `, h("code", call)];
}

/** What came out and what is right, from a message such as "result[1] is -64, expected -200; 1 of 2 wrong". */
function symptom(status, message) {
  const parts = status === "fail" && message.match(/^(.*), expected (.*?)( for [^;]*)?(?:; (.*))?$/);
  if (parts) return { got: parts[1].replace(/^gradient (\d+)/, "gradient of input $1 ").replace(/  +/, " ") + (parts[3] ?? ""), right: parts[2], extent: parts[4] };
  const brief = message.replace(/(; it last printed:|\[Hint:| \(at \.\.\.).*/, "").trim();
  const right = { error: "a result", fail: "what the float64 reference gives" }[status] ?? "a result, or for invalid input an exception";
  return { got: (brief.length > 140 ? `${brief.slice(0, 139)}…` : brief) || status, right };
}

function repairNote(column, { cases, repair }) {
  const wrong = cases.filter((index) => !isRight(statusOf(column, "adapter", index))).length;
  const all = cases.length === 1 ? "its one case" : `all ${number(cases.length)} cases`;
  return [repair, " ", wrong ? h("span.note.bad", `✕ Not right in ${number(wrong)} of ${counted(cases.length, "case")}.`)
    : h("span.note.good", `✓ Right in ${all}.`)];
}

/** The command that writes a case's script. A script has one framework, so a case with two is run instead. */
function reproduction(column, index) {
  const id = data.ids[index], others = data.requires[index];
  if (others) {
    return [h("p.fine", `This case has no script, since it takes a tensor from ${others.join(" and ")}. With that installed:`),
      commandLine(caseCommand("run", column, "--case", id))];
  }
  return commandLine(`${caseCommand("repro", column, ...(id.startsWith("-") ? ["--"] : []), id)} > fault.py && python fault.py`);
}

function faultEvidence(column, cause) {
  const [index] = cause.cases;
  const { call, own } = evidenceOf(column, index);
  const { got, right, extent } = symptom(statusOf(column, "own", index), own.message);
  return h("dl.evidence",
    h("dt", "Call"), h("dd", callOf(index, call || data.ids[index])),
    h("dt", "Got"), h("dd", h("code.got", got), extent && h("span.fine", ` (${extent})`)),
    h("dt", "Right"), h("dd", h("code.right", right)),
    h("dt", "Adapter"), h("dd", repairNote(column, cause)),
    cause.documented && [h("dt", cause.severity === "documented" ? "Docs" : "In part"), h("dd", cause.documented)],
    cause.upstream && [h("dt", "Upstream"), h("dd", h("a", { href: cause.upstream, rel: "noreferrer" }, cause.upstream.replace("https://github.com/", "")))],
    h("dt.across", "Script"), h("dd.across", reproduction(column, index)));
}

function faultList(column, chosen) {
  const causes = groupBy(causesAmong(column, chosen), ({ severity }) => severity);
  const item = (cause) => h("li.fault", h("h3", badge(cause.severity), " ", causeLink(column, cause)), faultEvidence(column, cause));
  const ran = [...chosen].filter((index) => statusOf(column, "own", index) !== "not run").length;
  const [serious, ...lesser] = data.severities;
  return h("section.fault-list",
    h("h2", column.backend, " ", h("span.release", column.version, " ", qualifier(column)), " ", incompleteMark(column)),
    causes.has(serious) ? paged(causes.get(serious), item, FAULTS_AT_FIRST)
      : h("p.empty", ran ? `No serious fault in the ${counted(ran, "case")} that ran.` : "None of these cases ran. That is not a pass."),
    lesser.filter((severity) => causes.has(severity)).map((severity) =>
      lazyDetails([countBadge(severity, causes.get(severity).length), h("span.fine", severity === "edge" ? "only at the extremes" : "stated in its docs")],
        () => paged(causes.get(severity), item))));
}

function faultsView(chosen) {
  const { cases, shown } = chosen;
  if (!cases.length && everyCase.length) return nothingMatches();
  // Someone who asks about an op wants to see what passes too.
  const ops = cases.length < everyCase.length && [h("h2", "Ops"), opsView(chosen)];
  fill($("showing"),
    "The frameworks' own faults by root cause, worst first; causes and severities are model-labelled. To get a script, run ",
    h("code", 'pip install ".[suite]"'), " in a clone of xbackend, beside the framework, and then a fault's command. ",
    "The script needs only the framework and NumPy, and exits 1 while the fault is there.");
  const members = new Set(cases);
  return [h("div.fault-lists", newestFirst(shown).map((column) => faultList(column, members))), ops];
}
