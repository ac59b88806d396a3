// Two columns against each other: their outputs (the cross-comparison), and their statuses (the changes).

const caseLink = (column, index, ...content) =>
  h("a", { href: link({ ...NO_CELL, backend: column.key, case: data.ids[index] }) }, content);

function byOp(cases, describe, buildItem) {
  const groups = [...groupBy(cases, (index) => labelOf("op", index))];
  return h("ul.items", groups.map(([op, members]) => {
    const summary = [h("code", op), h("span.outcome", describe(members))];
    return h("li", lazyDetails(summary, () => paged(members, buildItem), groups.length <= 3));
  }));
}

// A pair has a letter a case: s same bits, a agree, W both wrong alike, x no output, "." not run by both, and for a
// disagreement the side that the reference supports: Left, Right, Both or Neither.
const DISAGREEMENTS = ["L", "R", "B", "N"];

function comparison(pair, cases) {
  const letters = block(`cross-${state.side}`)[data.pairs.indexOf(pair)];
  const groups = groupBy(cases, (index) => letters[index]);
  const count = (letter) => groups.get(letter)?.length ?? 0;
  const disagreeing = DISAGREEMENTS.flatMap((letter) => groups.get(letter) ?? []).sort((a, b) => a - b);
  return { letters, count, disagreeing, compared: count("s") + count("a") + count("W") + disagreeing.length };
}

/** How one case's output compares with each other column's. */
function otherOutputs(column, index) {
  const verdicts = block(`cross-${state.side}`);
  return data.pairs.flatMap(({ left, right }, place) => {
    const letter = verdicts[place]?.[index];
    const verdict = DISAGREEMENTS.includes(letter) ? "disagree" : { s: "same bits", a: "agree", W: "both wrong" }[letter];
    if (!verdict || ![left, right].includes(column.index)) return [];
    return h("span.measure", columns[left === column.index ? right : left].name, " ", badge(verdict));
  });
}

function pairCell(pair, cases, selected) {
  let kind = "not run", content = [badge("not run", "not compared"), h("span.note", pair.refusal)];
  if (!pair.refusal) {
    const { count, disagreeing, compared } = comparison(pair, cases);
    if (compared) kind = disagreeing.length ? "disagree" : count("W") ? "both wrong" : count("a") ? "agree" : "same bits";
    content = !compared ? badge("not run", "nothing to compare") : [
      badge(kind, { disagree: `${number(disagreeing.length)} disagree`, "both wrong": `${number(count("W"))} both wrong` }[kind]),
      h("span.note", `${number(count("s"))} same bits, ${number(count("a"))} agree`,
        kind === "disagree" && count("W") > 0 && `, ${number(count("W"))} both wrong`),
    ];
  }
  const href = link({ left: columns[pair.left].key, right: columns[pair.right].key });
  return h(`td.cell.${slug(kind)}`, h("a", { href, tabindex: -1, "aria-current": selected && "true" }, content));
}

function pairDetails(pair, cases) {
  const [left, right] = [columns[pair.left], columns[pair.right]];
  const heading = h("h2", `${left.name} vs ${right.name}`);
  if (pair.refusal) return [heading, h("p.warning", `Not compared: ${pair.refusal}. Their inputs may differ.`)];
  const { letters, count, disagreeing } = comparison(pair, cases);
  const supported = { L: left.name, R: right.name, B: "both", N: "neither" };
  const describe = (members) => "the reference supports " + [...groupBy(members, (index) => letters[index])]
    .map(([letter, group]) => `${supported[letter]} (${number(group.length)})`).join(", ");
  const item = (index) => h("li.row", h("code", data.ids[index]), h("span.outcome",
    [left, right].map((column) => caseLink(column, index, column.name, " ", caseBadge(column, state.side, index)))));
  const section = (letter, title, kind, text) => count(letter) > 0 && [
    h("h2", title),
    byOp(cases.filter((index) => letters[index] === letter), (members) => countBadge(kind, members.length, text), item),
  ];
  return [
    heading,
    h("p.totals", countBadge("same bits", count("s")), countBadge("agree", count("a")),
      countBadge("disagree", disagreeing.length), countBadge("both wrong", count("W")),
      count("x") > 0 && countBadge("not run", count("x"), "with no output on a side"),
      count(".") > 0 && countBadge("not run", count("."), "not run by both")),
    disagreeing.length > 0 && [h("p", `Where they disagree, ${describe(disagreeing)}.`), byOp(disagreeing, describe, item)],
    section("W", "Both wrong, in the same way", "both wrong"),
    section("x", "No output on a side", "not run", "with no output"),
    section("a", "Agree, in other bits", "agree"),
  ];
}

/** A link may name a release that is no longer in the matrix. Nothing else stands in for it. */
function absentColumns(...names) {
  const absent = names.filter((name) => name && !columnNamed(name)).map((name) => name.replace(/ [0-9a-f]{6}$/, ""));
  return absent.length > 0 && h("p.empty", `This matrix has no results for ${absent.join(" or ")}.`);
}

function crossView({ cases, shown }) {
  $("showing").textContent = `The outputs of each two backends for the same inputs, over ${counted(cases.length, "case")}.`;
  if (shown.length < 2) return h("p.empty", "A cross-comparison needs two backends, releases or machines.");
  const pairs = data.pairs.filter((pair) => shown.includes(columns[pair.left]) && shown.includes(columns[pair.right]));
  const named = [state.left, state.right].map(columnNamed);
  const absent = absentColumns(state.left, state.right);
  const selected = !absent && (pairs.find(({ left, right }) => named.includes(columns[left]) && named.includes(columns[right])) ?? pairs[0]);
  const rows = shown.slice(1).map((right) => h("tr", rowHeader(right.name, " ", incompleteMark(right)), shown.slice(0, -1).map((left) => {
    const pair = pairs.find((candidate) => candidate.left === left.index && candidate.right === right.index);
    return pair ? pairCell(pair, cases, pair === selected) : h("td");
  })));
  const head = [columnHeader("backend"), shown.slice(0, -1).map(backendHeader)];
  return [withArrowKeys(table("Each pair of backends", head, rows, "matrix.pairs")), absent || pairDetails(selected, cases)];
}

/** The cases that both ran, by how they changed on one side. */
function changesOf(from, to, side, cases) {
  const status = (column, index) => statusOf(column, side, index).replace("not on device", "unsupported");
  const shared = cases.filter((index) => status(from, index) !== "not run" && status(to, index) !== "not run");
  return { shared, kinds: groupBy(shared, (index) => data.changes[status(from, index)][status(to, index)]) };
}

function changeSections(from, to, cases) {
  const { shared, kinds } = changesOf(from, to, state.side, cases);
  const item = (index) => h("li.row", h("code", data.ids[index]), h("span.outcome",
    caseLink(from, index, caseBadge(from, state.side, index)), h("span.arrow", "→"), caseLink(to, index, caseBadge(to, state.side, index))));
  const order = ["broke", "fixed", "changed"];
  const size = (kind) => kinds.get(kind)?.length ?? 0;
  const other = state.side === "own" ? "adapter" : "own";
  const brokeThere = changesOf(from, to, other, cases).kinds.get("broke")?.length;
  return [
    h("p.totals", order.map((kind) => countBadge(kind, size(kind))),
      shared.length < cases.length && countBadge("not run", cases.length - shared.length, "not run by both")),
    brokeThere && h("p", h("a", { href: link({ side: other }) },
      badge("broke", `${SIDE_TITLES[other]}: ${counted(brokeThere, "case")} broke`))),
    !order.some(size) && h("p.empty", `No status changed on this side among the ${counted(shared.length, "case")} that both ran.`),
    order.filter(size).map((kind) => [
      h("h2", kind[0].toUpperCase() + kind.slice(1)),
      byOp(kinds.get(kind), (members) => badge(kind, counted(members.length, "case")), item),
    ]),
  ];
}

function changeDetails(from, to, cases) {
  const [left, right] = [from.index, to.index].sort((a, b) => a - b);
  const refusal = data.pairs.find((pair) => pair.left === left && pair.right === right)?.refusal;
  return [
    from.backend !== to.backend && h("p.warning", "These are two backends, not two releases of one."),
    refusal && h("p.warning", `Their inputs may differ: ${refusal}.`),
    [from, to].filter((column) => !column.complete).map((column) => h("p.warning", `${column.name} is incomplete.`)),
    changeSections(from, to, cases),
  ];
}

function changesView({ cases, shown }) {
  $("showing").textContent = `What changed from one release to another, over ${counted(cases.length, "case")}.`;
  const steps = data.steps.map((step) => step.map((index) => columns[index]));
  const usual = steps.findLast((step) => step.some((column) => shown.includes(column))) ?? [];
  const [from, to] = state.from || state.to ? [state.from, state.to].map(columnNamed) : usual;
  const options = [["", "choose"], ...columns.map((column) => [column.key, column.name])];
  const keys = { from: from?.key ?? "", to: to?.key ?? "" };
  return [
    columns.length > 1 && h("div.filters",
      select("From", options, keys.from, (key) => go({ ...keys, from: key })),
      select("To", options, keys.to, (key) => go({ ...keys, to: key }))),
    h("p.steps", steps.map(([old, next]) => h("a",
      { href: link({ from: old.key, to: next.key }), "aria-current": old === from && next === to && "true" },
      `${old.name} → ${next.version}`))),
    absentColumns(state.from, state.to) || (from && to ? changeDetails(from, to, cases)
      : h("p.empty", from || to ? "Choose both columns." : "This needs the results of two releases of one backend.")),
  ];
}
