// The map of tips: by zone if the worker has their shapes, and else by cell.
import { get, poll } from "./api.js";
import { count, empty, html, percent, show, svg } from "./page.js";

// A rate from fewer card rides says little.
const fewestRides = 3;
// The metres in a degree, and in a cell of the grid report.
const [east, north] = [84500, 111000];
const [cellWidth, cellHeight] = [east / 200, north / 200];
let zones;

async function rowsOf(report) {
  const { columns, rows } = await get(`v1/reports/${report}`);
  return rows.map((row) => Object.fromEntries(columns.map((column, i) => [column, row[i]])));
}

async function zoneAreas() {
  const tips = new Map((await rowsOf("zones")).map((row) => [row.location_id, row]));
  return zones.map((zone) => ({ ...tips.get(zone.location_id), name: zone.zone || `Zone ${zone.location_id}`, path: zone.path }));
}

async function cellAreas() {
  return (await rowsOf("grid")).map((row) => ({
    ...row, name: `${row.latitude}, ${row.longitude}`,
    path: `M${Math.round((row.longitude + 74) * east)},${Math.round((40.7 - row.latitude) * north)}h${cellWidth}v${cellHeight}h${-cellWidth}Z`,
  }));
}

// frame returns the box that holds nearly all rides, so that a few strays do not shrink the rest.
function frame(areas) {
  const busy = areas.filter((area) => area.trips && area.path)
    .map(({ trips, path }) => ({ trips, points: [...path.matchAll(/(-?\d+),(-?\d+)/g)].map((match) => match.slice(1).map(Number)) }));
  const total = busy.reduce((sum, area) => sum + area.trips, 0);
  const edge = (axis, sign) => {
    let passed = 0;
    const outermostFirst = busy.map(({ trips, points }) => ({ trips, reach: Math.max(...points.map((point) => sign * point[axis])) })).sort((a, b) => b.reach - a.reach);
    return sign * (outermostFirst.find((area) => (passed += area.trips) > total * 0.002).reach + 1000);
  };
  return total ? [edge(0, -1), edge(1, -1), edge(0, 1) - edge(0, -1), edge(1, 1) - edge(1, -1)].join(" ") : null;
}

async function showMap() {
  zones ??= await get("v1/zones");
  const areas = await (zones.length > 0 ? zoneAreas() : cellAreas());
  show("map-unit", `of card rides, by pickup ${zones.length > 0 ? "zone" : "cell"}`);
  const known = (area) => area.card_trips >= fewestRides && area.tip_rate != null;
  const rates = areas.filter(known).map((area) => area.tip_rate).sort((a, b) => a - b);
  const viewBox = frame(areas);
  if (rates.length === 0 || !viewBox) {
    show("map", empty(`No place has ${fewestRides} tipped card rides yet. Rides that have zones but no coordinates need --reference.`));
    return;
  }
  const [low, high] = [0.05, 0.95].map((level) => rates[Math.floor(level * rates.length)]);
  const shapes = areas.map((area) => {
    const shape = svg("path", { d: area.path, class: known(area) ? "shade" : "shade none" },
      svg("title", {}, `${area.name}: ${percent(area.tip_rate)} on ${count(area.card_trips ?? 0)} card rides`));
    if (known(area)) shape.style.setProperty("--share", `${Math.round(100 * Math.min(Math.max((area.tip_rate - low) / (high - low || 1), 0), 1))}%`);
    return shape;
  });
  show("map", svg("svg", { viewBox, role: "img", "aria-label": `A map of tip rates, mostly from ${percent(low)} to ${percent(high)}. The reports have its figures.` }, shapes),
    html("p", { class: "legend" }, html("span", {}, percent(low)), html("span", { class: "shade ramp" }), html("span", {}, percent(high)), html("span", {}, `Grey: under ${fewestRides} rides`)));
}

export const startMap = () => poll(showMap, 5000);
