// The benchmarks: a small bar chart for each row, since the rows' times differ by orders of magnitude.

const SERIES_COLOURS = 6;

function benchChart({ columns: names, limit }, { label, seconds, outcomes, texts }) {
  // A call that was stopped took at least the limit, so its bar is the longest, and open at the end.
  const longest = Math.max(...seconds, outcomes.includes("timeout") ? limit : 0);
  const timed = seconds.filter(Boolean);
  function mark(place) {
    const outcome = outcomes[place];
    if (outcome === "timeout") return h("span.unfinished");
    if (outcome === "ok") return sized(h(`span.length.series-${place % SERIES_COLOURS}`), "width", `${(100 * seconds[place]) / longest}%`);
    return outcome === "wrong" ? badge("fail", "wrong, so not timed") : badge(outcome, "not timed");
  }
  const bars = names.map((name, place) => {
    const fastest = timed.length > 1 && seconds[place] === Math.min(...timed);
    return [h("dt", name), h("dd.track", { "aria-hidden": "true" }, mark(place)), h(`dd.time.${fastest ? "fastest" : ""}`, texts[place])];
  });
  return h("figure.card", h("figcaption", label), h("dl.chart", bars));
}

function benchView() {
  $("showing").textContent = "Shorter is faster. Each chart has its own scale, from zero. A striped bar was stopped at the time limit.";
  return data.benchmarks.map((bench) => [
    h("h2", bench.title),
    h("p.fine", bench.heading, " ", bench.note),
    h("div.charts", bench.rows.map((row) => benchChart(bench, row))),
    bench.failures.map((failure) => h("p.fine.warning", failure)),
  ]);
}
