import { clock, compact, empty, html, svg } from "./page.js";

// roundUp returns an axis's top, whose half is a round number too.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= Math.max(value, 2));
}

// timeChart draws lines of { name, points: [time, value] }. A null or a silence leaves a gap.
export function timeChart(lines, whenEmpty) {
  const points = lines.flatMap((line) => line.points);
  if (points.filter(([, value]) => value != null).length < 2) return empty(whenEmpty);
  const [left, right, top, bottom] = [36, 318, 8, 104];
  const last = points.at(-1)[0];
  const first = Math.min(points[0][0], last - 30000);
  const most = roundUp(Math.max(...points.map(([, value]) => value)));
  const x = (time) => (left + ((time - first) / (last - first)) * (right - left)).toFixed(1);
  const y = (value) => (bottom - (value / most) * (bottom - top)).toFixed(1);
  const path = ({ points }) => points.map(([time, value], i) => {
    const joined = i > 0 && points[i - 1][1] != null && time - points[i - 1][0] < 5000;
    return value == null ? "" : `${joined ? "L" : "M"}${x(time)},${y(value)}h0`;
  }).join("");
  const now = (line) => `${line.name} ${compact(line.points.at(-1)[1])}`;
  return [
    svg("svg", { viewBox: "0 0 320 122", role: "img", "aria-label": lines.map(now).join(", ") },
      [0, most / 2, most].flatMap((value) => [
        svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
        svg("text", { x: left - 6, y: y(value), dy: 3, "text-anchor": "end" }, compact(value)),
      ]),
      svg("text", { x: left, y: 119 }, clock(first)),
      svg("text", { x: right, y: 119, "text-anchor": "end" }, clock(last)),
      lines.map((line, i) => svg("path", { class: i ? "line second" : "line", "stroke-linecap": "round", d: path(line) }))),
    html("p", { class: "legend" }, lines.map((line, i) => html("span", {}, html("i", { class: i ? "second" : "" }), now(line)))),
  ];
}

// barChart draws bars of { label, value, second }.
export function barChart(bars, format) {
  const most = Math.max(...bars.map(({ value }) => Math.abs(value)), Number.MIN_VALUE);
  return html("div", { class: "bars" }, bars.flatMap(({ label, value, second }) => {
    const bar = html("i", { class: second ? "second" : "" });
    bar.style.width = `${(100 * Math.abs(value)) / most}%`;
    return [html("span", { title: label }, label), bar, html("span", {}, format(value))];
  }));
}
