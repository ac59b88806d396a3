// The results. A case is a number: its place in `data.ids`, where each op's cases stand together.

const parsedBlocks = new Map();

function block(name) {
  if (!parsedBlocks.has(name)) parsedBlocks.set(name, JSON.parse($(`data-${name}`).textContent));
  return parsedBlocks.get(name);
}

const data = block("index");
const { columns, labels, statuses } = data;
const everyCase = data.ids.map((_, index) => index);
columns.forEach((column, index) => {
  column.index = index;
  // Each of the framework's own faults, with its cause and its severity.
  column.faults = new Map(column.causes.flatMap((cause) =>
    cause.cases.map((at, place) => [at, { cause, severity: data.severities[cause.severities[place]] }])));
});

const SIDE_TITLES = { own: "Framework's own", adapter: "Through the adapter" };
const isFault = (status) => data.faults.includes(status);
const isRight = (status) => data.right.includes(status);
const labelOf = (field, index) => labels[field][data.cases[field][index]];
const statusOf = (column, side, index) => statuses[column[side].charCodeAt(index) - 48];
const severityOf = (column, side, index) => (side === "own" ? column.faults.get(index)?.severity : undefined);
const releaseOf = (column) => `${column.backend} ${column.version}`;
const isRepaired = (raw, adapter) => !isRight(raw) && isRight(adapter);

/** By its key or its name. A link that names no machine here gets the earliest run of that release. */
function columnNamed(name) {
  const ofRelease = columns.filter((column) => `${name} `.startsWith(`${releaseOf(column)} `));
  return ofRelease.find((column) => name === column.key || name === column.name)
    ?? ofRelease.find((column) => column.chip && name.includes(column.chip))
    ?? ofRelease.sort((a, b) => (a.date ?? "").localeCompare(b.date ?? ""))[0];
}

/** Least for the worst: by severity, then by status. */
function rankOf(column, side, index) {
  const severity = data.severities.indexOf(severityOf(column, side, index));
  return (severity < 0 ? data.severities.length : severity) * 100 + column[side].charCodeAt(index);
}

/** Counts by status for one side. `worst` is the case that speaks for all, and `alike` how many are as bad. */
function tally(column, side, cases) {
  const counts = Object.fromEntries(statuses.map((status) => [status, 0]));
  let worst, least = Infinity, alike = 0;
  for (const index of cases) {
    counts[statusOf(column, side, index)]++;
    const rank = rankOf(column, side, index);
    if (rank < least) [worst, least, alike] = [index, rank, 0];
    if (rank === least) alike++;
  }
  const faults = data.faults.reduce((sum, status) => sum + counts[status], 0);
  return { counts, worst, alike, faults, ran: cases.length - counts["not run"] };
}

/** A column's causes among `chosen`, worst first. Each has those cases, from the smallest of the worst. */
function causesAmong(column, chosen) {
  const found = column.causes.flatMap((cause) => {
    const cases = chosen ? cause.cases.filter((index) => chosen.has(index)) : cause.cases;
    return cases.length ? { ...cause, cases, severity: severityOf(column, "own", cases[0]) } : [];
  });
  return found.sort((a, b) => data.severities.indexOf(a.severity) - data.severities.indexOf(b.severity));
}

function evidenceOf(column, index) {
  const op = data.cases.op[index];
  const { rows, texts } = block(`op-${op}`);
  const row = rows[column.index][index - data.cases.op.indexOf(op)];
  if (!row) return null;
  const [bound, route, call, rawError, rawMessage, adapterError, adapterMessage] = row;
  return {
    bound,
    route: texts[route],
    call: texts[call],
    own: { error: rawError, message: texts[rawMessage] },
    adapter: { error: adapterError, message: texts[adapterMessage] },
  };
}

/** Quoted, so that a stranger's case id can't add a command to the line that someone pastes. */
function caseCommand(verb, column, ...rest) {
  const quote = (word) => (/^[\w+:,./=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const seed = column.seed && column.seed !== "0" ? ["--seed", column.seed] : [];
  return ["xbackend", verb, "-b", column.backend, ...seed, ...rest].map(quote).join(" ");
}
