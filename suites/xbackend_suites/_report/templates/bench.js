// The benchmarks: a small bar chart for each row, since the rows' times differ by orders of magnitude.

const SERIES_COLOURS = 6;

function benchChart(names, { label, seconds, texts }) {
  const longest = Math.max(...seconds);
  const timed = seconds.filter(Boolean);
  const bars = names.map((name, place) => {
    const bar = h(`span.series-${place % SERIES_COLOURS}`);
    const fastest = timed.length > 1 && seconds[place] === Math.min(...timed);
    return [
      h("dt", name),
      h("dd.track", { "aria-hidden": "true" }, seconds[place] && sized(bar, "width", `${(100 * seconds[place]) / longest}%`)),
      h(`dd.time.${fastest ? "fastest" : ""}`, texts[place]),
    ];
  });
  return h("figure.card", h("figcaption", label), h("dl.chart", bars));
}

function benchView() {
  $("showing").textContent = "Shorter is faster. Each chart has its own scale, from zero.";
  return data.benchmarks.map((bench) => [
    h("h2", bench.title),
    h("p.fine", bench.heading, " ", bench.note),
    h("div.charts", bench.rows.map((row) => benchChart(bench.columns, row))),
    bench.failures.map((failure) => h("p.fine.warning", failure)),
  ]);
}
