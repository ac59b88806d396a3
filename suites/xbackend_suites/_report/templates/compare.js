// Two columns against each other: their outputs (the cross-comparison), and their statuses (the changes).

const caseLink = (column, index, ...content) =>
  h("a", { href: link({ ...NO_CELL, backend: column.name, case: data.ids[index] }) }, content);

function byOp(cases, describe, buildItem) {
  const groups = [...groupBy(cases, (index) => labelOf("op", index))];
  return h("ul.items", groups.map(([op, members]) => {
    const summary = [h("code", op), h("span.outcome", describe(members))];
    return h("li", lazyDetails(summary, () => paged(members, buildItem), groups.length <= 3));
  }));
}

// A pair has a letter a case: s same bits, a agree, x no output, "." not run by both, and for a
// disagreement the side that the reference supports: Left, Right, Both or Neither.
const DISAGREEMENTS = ["L", "R", "B", "N"];

function comparison(pair, cases) {
  const letters = block(`cross-${state.side}`)[data.pairs.indexOf(pair)];
  const groups = groupBy(cases, (index) => letters[index]);
  const count = (letter) => groups.get(letter)?.length ?? 0;
  const disagreeing = DISAGREEMENTS.flatMap((letter) => groups.get(letter) ?? []).sort((a, b) => a - b);
  return { letters, count, disagreeing, compared: count("s") + count("a") + disagreeing.length };
}

/** How one case's output compares with each other column's. */
function otherOutputs(column, index) {
  const verdicts = block(`cross-${state.side}`);
  return data.pairs.flatMap(({ left, right }, place) => {
    const letter = verdicts[place]?.[index];
    const verdict = DISAGREEMENTS.includes(letter) ? "disagree" : { s: "same bits", a: "agree" }[letter];
    if (!verdict || ![left, right].includes(column.index)) return [];
    return h("span.measure", columns[left === column.index ? right : left].name, " ", badge(verdict));
  });
}

function pairCell(pair, cases, selected) {
  let kind = "not run", content = [badge("not run", "not compared"), h("span.note", pair.refusal)];
  if (!pair.refusal) {
    const { count, disagreeing, compared } = comparison(pair, cases);
    if (compared) kind = disagreeing.length ? "disagree" : count("a") ? "agree" : "same bits";
    content = !compared ? badge("not run", "nothing to compare") : [
      badge(kind, kind === "disagree" ? `${number(disagreeing.length)} disagree` : kind),
      h("span.note", `${number(count("s"))} same bits, ${number(count("a"))} agree`),
    ];
  }
  const href = link({ left: columns[pair.left].name, right: columns[pair.right].name });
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
    [left, right].map((column) => caseLink(column, index, column.name, " ", badge(statusOf(column, state.side, index))))));
  return [
    heading,
    h("p.totals", countBadge("same bits", count("s")), countBadge("agree", count("a")),
      countBadge("disagree", disagreeing.length),
      count("x") > 0 && countBadge("not run", count("x"), "with no output on a side"),
      count(".") > 0 && countBadge("not run", count("."), "not run by both")),
    disagreeing.length > 0 && [h("p", `Where they disagree, ${describe(disagreeing)}.`), byOp(disagreeing, describe, item)],
    count("a") > 0 && [
      h("h2", "Agree, in other bits"),
      byOp(cases.filter((index) => letters[index] === "a"), (members) => countBadge("agree", members.length), item),
    ],
  ];
}

function crossView({ cases, shown }) {
  $("showing").textContent = `The outputs of each two backends for the same inputs, over ${counted(cases.length, "case")}.`;
  if (shown.length < 2) return h("p.empty", "A cross-comparison needs two backends, releases or machines.");
  const pairs = data.pairs.filter((pair) => shown.includes(columns[pair.left]) && shown.includes(columns[pair.right]));
  const named = (pair) => columns[pair.left].name === state.left && columns[pair.right].name === state.right;
  const selected = pairs.find(named) ?? pairs[0];
  const rows = shown.slice(1).map((right) => h("tr", rowHeader(right.name, " ", incompleteMark(right)), shown.slice(0, -1).map((left) => {
    const pair = pairs.find((candidate) => candidate.left === left.index && candidate.right === right.index);
    return pair ? pairCell(pair, cases, pair === selected) : h("td");
  })));
  const head = [columnHeader("backend"), shown.slice(0, -1).map(backendHeader)];
  return [withArrowKeys(table("Each pair of backends", head, rows, "matrix.pairs")), pairDetails(selected, cases)];
}

function changeSections(from, to, cases) {
  const pairOf = (index) => [from, to].map((column) => statusOf(column, state.side, index));
  const shared = cases.filter((index) => !pairOf(index).includes("not run"));
  const kinds = groupBy(shared, (index) => pairOf(index).reduce((old, now) => data.changes[old][now]));
  const item = (index) => h("li.row", h("code", data.ids[index]), h("span.outcome",
    caseLink(from, index, badge(pairOf(index)[0])), h("span.arrow", "→"), caseLink(to, index, badge(pairOf(index)[1]))));
  const order = ["broke", "fixed", "changed"];
  const size = (kind) => kinds.get(kind)?.length ?? 0;
  return [
    h("p.totals", order.map((kind) => countBadge(kind, size(kind))),
      shared.length < cases.length && countBadge("not run", cases.length - shared.length, "not run by both")),
    !order.some(size) && h("p.empty", `No status changed among the ${counted(shared.length, "case")} that both ran.`),
    order.filter(size).map((kind) => [
      h("h2", kind[0].toUpperCase() + kind.slice(1)),
      byOp(kinds.get(kind), (members) => badge(kind, counted(members.length, "case")), item),
    ]),
  ];
}

function changesView({ cases, shown }) {
  $("showing").textContent = `What changed from one release, or any column, to another, over ${counted(cases.length, "case")}.`;
  if (columns.length < 2) return h("p.empty", "This needs the results of two releases.");
  const steps = data.steps.map((step) => step.map((index) => columns[index]));
  const usual = steps.find(([old]) => shown.includes(old)) ?? steps[0] ?? columns;
  const [from, to] = [columnNamed(state.from) ?? usual[0], columnNamed(state.to) ?? usual[1]];
  const names = columns.map((column) => column.name);
  const [left, right] = [from.index, to.index].sort((a, b) => a - b);
  const refusal = data.pairs.find((pair) => pair.left === left && pair.right === right)?.refusal;
  return [
    h("div.filters",
      select("From", names, from.name, (name) => go({ from: name, to: to.name })),
      select("To", names, to.name, (name) => go({ from: from.name, to: name }))),
    h("p.steps", steps.map(([old, next]) => h("a",
      { href: link({ from: old.name, to: next.name }), "aria-current": old === from && next === to && "true" },
      `${old.name} → ${next.version}`))),
    from.backend !== to.backend && h("p.fine", "These are two backends, not two releases of one."),
    refusal && h("p.warning", `Their inputs may differ: ${refusal}.`),
    [from, to].filter((column) => !column.complete).map((column) => h("p.warning", `${column.name} is incomplete.`)),
    changeSections(from, to, cases),
  ];
}
