// Talks to the worker. The key, if one is needed, lasts as long as the tab.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const setKey = (key) => sessionStorage.setItem("key", key.replace(/[^ -~]/g, "?")); // which a header can hold

export async function request(path, options = {}) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const response = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(15000) });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({ error: response.statusText }));
    throw new Refusal(response.status, problem.error);
  }
  return response;
}

export const get = async (path) => (await request(path)).json();

// poll runs a task again and again while the page is seen, less often if it is slow.
// It returns a function that runs the task now.
export function poll(task, everyMillis) {
  let timer, running, again;
  async function run() {
    clearTimeout(timer);
    if (running) {
      again = true;
      return;
    }
    const started = performance.now();
    [running, again] = [true, false];
    await task().catch((error) => console.warn(error.message)); // The status says what is wrong.
    running = false;
    const pause = Math.max(everyMillis, Math.min(5 * (performance.now() - started), 3 * everyMillis));
    if (!document.hidden) timer = setTimeout(run, again ? 0 : pause);
  }
  document.addEventListener("visibilitychange", run);
  document.addEventListener("refresh", run);
  run();
  return run;
}
