// The results. A case is a number: its place in `data.ids`, where each op's cases stand together.

const parsedBlocks = new Map();

function block(name) {
  if (!parsedBlocks.has(name)) parsedBlocks.set(name, JSON.parse($(`data-${name}`).textContent));
  return parsedBlocks.get(name);
}

const data = block("index");
const { columns, labels, statuses } = data;
const everyCase = data.ids.map((_, index) => index);
columns.forEach((column, index) => (column.index = index));

const SIDE_TITLES = { own: "Framework's own", adapter: "Through the adapter" };
const isFault = (status) => data.faults.includes(status);
const isRight = (status) => data.right.includes(status);
const labelOf = (field, index) => labels[field][data.cases[field][index]];
const statusOf = (column, side, index) => statuses[column[side].charCodeAt(index) - 48];
const columnNamed = (name) => columns.find((column) => column.name === name);
const isRepaired = (raw, adapter) => !isRight(raw) && isRight(adapter);

/** Counts by status for one side. `statuses` runs from the worst, so the first one present speaks for all. */
function tally(column, side, cases) {
  const byCode = statuses.map(() => 0);
  for (const index of cases) byCode[column[side].charCodeAt(index) - 48]++;
  const counts = Object.fromEntries(statuses.map((status, code) => [status, byCode[code]]));
  return {
    counts,
    worst: statuses.find((status) => counts[status]),
    ran: cases.length - counts["not run"],
    faults: data.faults.reduce((sum, status) => sum + counts[status], 0),
  };
}

function evidenceOf(column, index) {
  const op = data.cases.op[index];
  const { rows, texts } = block(`op-${op}`);
  const row = rows[column.index][index - data.cases.op.indexOf(op)];
  if (!row) return null;
  const [bound, route, rawError, rawMessage, adapterError, adapterMessage] = row;
  return {
    bound,
    route: texts[route],
    own: { error: rawError, message: texts[rawMessage] },
    adapter: { error: adapterError, message: texts[adapterMessage] },
  };
}

/** Quoted, so that a stranger's case id can't add a command to the line that someone pastes. */
function reproCommand(column, index) {
  const quote = (word) => (/^[\w+:,./=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const id = data.ids[index];
  const seed = column.seed && column.seed !== "0" ? ["--seed", column.seed] : [];
  const words = ["xbackend", "repro", "-b", column.backend, ...seed, ...(id.startsWith("-") ? ["--"] : []), id];
  return words.map(quote).join(" ");
}
