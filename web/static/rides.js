// The latest rides and rejects, and the form that tries one.
import { get, poll, request } from "./api.js";
import { byId, dollars, empty, fixed, html, percent, show, table } from "./page.js";

const realTip = (ride) => (ride.tip_amount != null ? dollars(ride.tip_amount) : ride.settled ? "unknown" : "…");

async function showRides() {
  const medallion = byId("medallion").value.trim();
  const rides = await get(`v1/rides?${new URLSearchParams({ medallion })}`);
  const none = medallion ? "That cab has no rides in the stream." : "No ride has joined yet. Publish a trip and its fare, or replay a file.";
  show("rides", rides.length === 0 ? empty(none) : table([
    ["Medallion", (r) => r.medallion, "clip"],
    ["Predicted", (r) => dollars(r.predicted_tip)],
    ["Real tip", realTip],
    ["Fare", (r) => dollars(r.fare_amount)],
    ["Miles", (r) => fixed(1)(r.trip_distance)],
    ["Paid by", (r) => r.payment_description ?? r.payment_type, "text clip"],
    ["Pickup", (r) => r.pickup_datetime.slice(11, 16)],
    ...(rides.some((r) => r.revision > 0) ? [["Revision", (r) => r.revision ?? 0]] : []),
  ], rides));
}

async function showRejects() {
  const rejects = await get("v1/rejects");
  if (byId("rejects").querySelector(":focus")) return; // The keyboard would lose its place.
  show("rejects", rejects.length === 0 ? empty("The stream has no rejects.") : rejects.map((r) => html("details", {},
    html("summary", {}, html("b", {}, r.reason), " ", r.detail),
    html("pre", {}, `${r.topic}, partition ${r.partition}, offset ${r.offset}\n${r.record || r.record_base64 || ""}${r.truncated ? "…" : ""}`))));
}

async function tryRide(event) {
  event.preventDefault();
  const { minutes, pickup_datetime: pickup, ...ride } = Object.fromEntries(new FormData(event.target));
  ride.trip_time_in_secs = minutes && Math.round(minutes * 60);
  ride.pickup_datetime = pickup && `${pickup}:00`;
  try {
    const p = await (await request("v1/predict", { method: "POST", body: JSON.stringify(ride) })).json();
    const range = p.tip_low == null ? "" : `; most from ${dollars(p.tip_low)} to ${dollars(p.tip_high)}`;
    const why = p.payment_type === "CSH"
      ? `as cash tips are not recorded; ${dollars(p.tip_if_card)} by card`
      : `with a ${percent(p.tip_probability)} chance of a tip${range}`;
    byId("answer").replaceChildren(html("b", {}, dollars(p.predicted_tip)), html("span", { class: "quiet" }, why));
  } catch (error) {
    byId("answer").replaceChildren(html("span", { class: "bad" }, error.status ? error.message : "The worker does not answer."));
  }
}

export function startRides() {
  byId("medallion").addEventListener("input", poll(showRides, 2000));
  poll(showRejects, 3000);
  const form = byId("try");
  form.elements.pickup_datetime.value = new Date().toLocaleString("sv-SE", { timeZone: "America/New_York" }).slice(0, 16).replace(" ", "T");
  form.addEventListener("submit", tryRide);
}
