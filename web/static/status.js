// The parts of the page that show the status and its history.
import { barChart, timeChart } from "./charts.js";
import { byId, clock, compact, count, dollars, empty, html, percent, show, table } from "./page.js";

const rejected = (account) => account.malformed + account.duplicate + account.unmatched;

// rateAt averages over a few samples, since one second's count is jumpy.
function rateAt(samples, i, name) {
  const [from, to] = [samples[Math.max(0, i - 3)], samples[i]];
  return i > 0 ? Math.max(0, (1000 * (to[name] - from[name])) / (to.time - from.time)) : null;
}

export function showFlow(status, samples) {
  const step = (id, total, rateOf, more) => {
    const rate = rateOf && rateAt(samples, samples.length - 1, rateOf);
    const lines = [rateOf && `${compact(rate && Math.round(rate * 10) / 10)} a second`, more];
    byId(`step-${id}`).querySelector("b").textContent = count(total);
    byId(`step-${id}`).querySelector("span").textContent = lines.filter(Boolean).join("\n");
  };
  const { trips, fares, lake } = status;
  const revising = (account) => account.revising > 0 && `${count(account.revising)} revised a ride`;
  step("trips", trips.read, "trips", revising(trips));
  step("fares", fares.read, "fares", revising(fares));
  step("join", trips.joined, null, `${count(trips.waiting + fares.waiting)} halves waiting`);
  step("rejects", rejected(trips) + rejected(fares), "rejects");
  step("predictions", status.predictions, "predictions", status.model && `model ${status.model}`);
  step("settled", status.settled, "settled", `${count(status.predictions - status.settled)} await a tip`);
  step("lake", lake?.rides, null, !lake ? "no lake" : lake.paused ? "paused" : lake.version < 0 ? "no commit yet" : `version ${lake.version}`);
}

export function showCharts(samples) {
  const line = (name, value) => ({ name, points: samples.map((sample, i) => [sample.time, value(sample, i)]) });
  show("chart-rate", timeChart([line("now", (_, i) => rateAt(samples, i, "predictions"))], "Measuring…"));
  show("chart-lag", timeChart([line("now", (s) => s.lag)], "Measuring…"));
  show("chart-latency", timeChart([line("median", (s) => s.latency_p50_ms), line("99th percentile", (s) => s.latency_p99_ms)], "This worker has predicted nothing lately."));
}

export function showAccuracy({ accuracy, recent_accuracy: recent, model }) {
  byId("synthetic").hidden = !accuracy.some((a) => a.synthetic > 0);
  const serves = (a) => a.model === model || (a.model === "learned-*" && model.startsWith("learned-"));
  const servingFirst = accuracy.toSorted((a, b) => serves(b) - serves(a));
  const judged = accuracy.reduce((sum, a) => sum + a.rides, 0);
  if (recent.rides > 0 && (judged > recent.rides || accuracy.length > 1)) servingFirst.unshift({ ...recent, model: "recent rides" });
  show("accuracy", accuracy.length === 0 ? empty("No card ride has settled with a tip yet.") : servingFirst.flatMap((a) => {
    const gain = 1 - a.mae / a.baseline_mae;
    const verdict = Number.isFinite(gain) ? `${percent(Math.abs(gain))} ${gain >= 0 ? "better" : "worse"} than a flat rate on` : "On";
    return [
      barChart([{ label: a.model, value: a.mae }, { label: "flat rate", value: a.baseline_mae, second: true }], dollars),
      html("p", { class: "quiet" }, `${verdict} ${count(a.rides)} rides${a.synthetic ? `, ${a.synthetic === a.rides ? "all" : count(a.synthetic)} synthetic` : ""}. `,
        `The class of tip was right for ${percent(a.right_class / a.rides)}.`),
    ];
  }));
}

export function showWorkers({ shards, replays, trips, fares }, self) {
  show("reject-counts", ["malformed", "duplicate", "unmatched"].map((reason) => `${count(trips[reason] + fares[reason])} ${reason}`).join(" · "));
  show("shards", table([
    ["Shard", (s) => s.shard],
    ["Worker", (s) => (s.worker === self ? "this one" : s.worker || "none"), "text clip"],
    ["Checkpoint", (s) => s.checkpoint && clock(s.checkpoint)],
    ["State", (s) => `${(s.state_bytes / 1e6).toFixed(1)} MB`],
  ], shards));
  show("replays", replays.length === 0 ? empty("No file has been replayed.") : table([
    ["Files", (r) => r.files.map((file) => file.name.split(/[/\\]/).at(-1)).join(", "), "clip"],
    ["Records", (r) => count(r.trips + r.fares)],
    ["Bad rows", (r) => count(r.rejected)],
    ["Sent", (r) => percent(r.sent / (r.trips + r.fares))],
  ], replays.slice(-8).reverse()));
}

const isOfTheLastHour = ({ time }) => Date.now() - Date.parse(time) < 3600_000;

// problemsOf lists what an operator should act on.
export function problemsOf({ shards, lake, sinks, trips, fares, recent_rejects: rejects, incidents }) {
  const misplaced = (trips.misplaced ?? 0) + (fares.misplaced ?? 0);
  return [
    ...shards.map((s) => !s.worker && `No worker is running shard ${s.shard}.`),
    ...shards.map((s) => s.paused && `Shard ${s.shard} is paused: ${s.paused}.`),
    ...sinks.map((s) => s.paused && `The ${s.name === "lake" ? "lake" : `sink ${s.name}`} is paused: ${s.paused}.`),
    lake?.set_aside > 0 && `The lake could not read ${count(lake.set_aside)} messages, and has set them aside.`,
    rejects.many && `Many recent records were rejected. The commonest cause is ${rejects.commonest_cause}.`,
    ...incidents.latest.filter(isOfTheLastHour).map((incident) => `${incident.what}.`),
    misplaced > 0 && `${count(misplaced)} records were in another shard than their medallion's. Producers must key by medallion, with murmur2.`,
  ].filter(Boolean);
}
