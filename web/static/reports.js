import { get, poll, request } from "./api.js";
import { barChart } from "./charts.js";
import { byId, clock, count, empty, fixed, html, show, table } from "./page.js";

const [mostRows, mostBars] = [200, 12];
let catalogue;

// offer fills a list, and keeps the choice if it is still there.
function offer(select, values, preferred) {
  if ([...select.options].map((option) => option.value).join() === values.join()) return;
  select.replaceChildren(...values.map((value) => html("option", {}, value)));
  select.value = values.includes(preferred) ? preferred : values[0];
}

// formatOf gives all of a column the same number of decimals.
function formatOf(rows, i) {
  if (rows.every((row) => Number.isInteger(row[i] ?? 0))) return count;
  return fixed(rows.some((row) => Math.abs(row[i]) > 1) ? 2 : 3);
}

async function showReport() {
  catalogue ??= await get("v1/reports");
  offer(byId("report-name"), catalogue.map((report) => report.name), "tips-by-passengers");
  const { name, about, keys } = catalogue.find((report) => report.name === byId("report-name").value);
  const { columns, rows, as_of: asOf } = await get(`v1/reports/${name}`);
  const latestFirst = keys[0] === "hour" ? rows.toReversed() : rows;

  const cut = rows.length > mostRows ? ` These are ${mostRows} of its ${count(rows.length)} rows; the CSV has all.` : "";
  show("report-about", `${about}.${cut}${asOf ? ` A worker did not answer, so this is as of ${clock(asOf)}.` : ""}`);
  const formats = columns.map((_, i) => (i < keys.length ? (key) => key : formatOf(rows, i)));
  const isText = (i) => rows.some((row) => typeof row[i] === "string");
  show("report-table", rows.length === 0 ? empty("No ride belongs in this report yet.") : table(
    columns.map((column, i) => [column, (row) => formats[i](row[i]), isText(i) ? "text" : ""]), latestFirst.slice(0, mostRows)));

  offer(byId("report-measure"), columns.slice(keys.length), "mean_tip");
  byId("report-measure").parentElement.hidden = rows.length === 0;
  const measure = columns.indexOf(byId("report-measure").value);
  const bars = rows.filter((row) => row[measure] != null)
    .map((row) => ({ label: row.slice(0, keys.length).filter((key) => key != null).join(" · ") || "unknown", value: row[measure] }));
  const largest = bars.length > mostBars;
  show("report-chart", barChart(largest ? bars.sort((a, b) => b.value - a.value).slice(0, mostBars) : bars, formats[measure]),
    largest ? html("p", { class: "legend" }, `The ${mostBars} largest`) : []);
}

// download goes through fetch, because a link could not send the key.
async function download() {
  const name = byId("report-name").value;
  const address = URL.createObjectURL(await (await request(`v1/reports/${name}?format=csv`)).blob());
  html("a", { href: address, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60000);
}

export function startReports() {
  const refresh = poll(showReport, 4000);
  byId("report-name").addEventListener("change", refresh);
  byId("report-measure").addEventListener("change", refresh);
  byId("download").addEventListener("click", () => download().catch((error) => show("report-about", `The download failed: ${error.message}`)));
}
