import { get, poll, setKey } from "./api.js";
import { startMap } from "./map.js";
import { byId, clock, html, show } from "./page.js";
import { startReports } from "./reports.js";
import { startRides } from "./rides.js";
import { problemsOf, showAccuracy, showCharts, showFlow, showWorkers } from "./status.js";

const samplesKept = 600;
let samples = [];
let lastHeard;

function showState(state, problems) {
  byId("state").dataset.is = state;
  show("state", state);
  show("problems", problems.map((problem) => html("p", { class: "note" }, problem)));
  byId("live").classList.toggle("stale", state === "Disconnected");
  byId("live").hidden = state === "Locked";
  byId("login").hidden = state !== "Locked";
}

async function showStatus() {
  let status, history;
  try {
    [status, history] = await Promise.all([get("v1/status"), get(`v1/history?after=${samples.at(-1)?.time ?? 0}`)]);
  } catch (error) {
    const cause = error.status ? `The worker cannot read the pipeline: ${error.message}.` : "The worker does not answer.";
    if (error.status === 401) showState("Locked", sessionStorage.getItem("key") ? ["That is not the key."] : []);
    else showState("Disconnected", [`${cause} ${lastHeard ? `This is how things stood at ${clock(lastHeard)}. ` : ""}The page keeps trying.`]);
    return;
  }
  lastHeard = Date.now();
  samples = [...samples, ...history.samples].slice(-samplesKept);
  const problems = problemsOf(status);
  showState(problems.length > 0 ? "Needs attention" : "Live", problems);
  show("pipeline", history.pipeline);
  showFlow(status, samples);
  showCharts(samples);
  showAccuracy(status);
  showWorkers(status, history.worker);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setKey(event.target.elements.key.value.trim());
  document.dispatchEvent(new Event("refresh"));
});
poll(showStatus, 1000);
startRides();
startMap();
startReports();
