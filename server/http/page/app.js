// The page. `refresh` asks the daemon, every two seconds and after each choice. `redraw` shows what
// is known, and never waits, so the page obeys its user while the daemon is slow or gone.

import { chosen, chosenNumber, followChoices } from "./choices.js";
import { Session, token } from "./daemon.js";
import { byId, draw } from "./dom.js";
import { byUrgency, jobList } from "./jobs.js";
import { time } from "./text.js";
import { drawJob } from "./view.js";

const POLL_MS = 2000;

let session = new Session(reportSilence);
let trouble = ""; // why what is shown may be out of date
let isSignedOut = false;

const jobName = () => chosen("job") ?? session.job?.name ?? byUrgency(session.list?.jobs ?? [])[0]?.name;

function notice() {
  const [{ list }, name] = [session, jobName()];
  if (trouble || !list) return trouble;
  if (name && !list.jobs.some((job) => job.name === name)) return `There is no job ${name} that you may see.`;
  return list.store_up ? "" : "The daemon cannot reach its store. This is what it last knew.";
}

function redraw() {
  const { list, job, detail } = session;
  document.body.classList.toggle("stale", Boolean(trouble));
  draw("notice", notice());
  draw("jobs", list && jobList(list.jobs, byId("filter").value, jobName()));
  byId("account").hidden = !list?.caller;
  draw("caller", list?.caller);
  byId("sign-out").hidden = !token.get();
  byId("sign-in").hidden = !isSignedOut;
  byId("empty").hidden = list?.jobs.length !== 0;
  const more = () => session.loadMoreShards().then(redraw, report);
  drawJob(job?.name === jobName() ? job : null, detail, list?.now_unix_ms, more);
}

function reportSilence() {
  trouble = `The daemon does not answer.${session.list ? ` This is what it said at ${time(session.list.now_unix_ms)}.` : ""}`;
  redraw();
}

function signOut(complaint) {
  const wasSignedOut = isSignedOut;
  token.forget();
  [session, trouble, isSignedOut] = [new Session(reportSilence), "", true];
  if (complaint) draw("sign-in-error", complaint);
  redraw();
  if (!wasSignedOut) byId("token").focus();
}

function report(error) {
  if (error.status === 401) return signOut(token.get() && error.message);
  if (!error.status) return reportSilence();
  trouble = error.message;
  redraw();
}

// Returns how long to wait before the next round, or null to wait for the user.
async function refreshOnce() {
  const asking = session;
  let isSettled;
  try {
    await asking.loadList();
    isSettled = (await asking.loadJob(jobName())) && (await asking.loadRank(chosenNumber("rank")));
  } catch (error) {
    if (asking !== session) return 0;
    report(error);
    return error.status === 401 ? null : POLL_MS;
  }
  if (asking !== session) return 0;
  [trouble, isSignedOut] = ["", false];
  redraw();
  return isSettled ? POLL_MS : 0;
}

let timer, isBusy = false, isWanted = false;

async function refresh() {
  isWanted = true;
  if (isBusy) return;
  clearTimeout(timer);
  [isBusy, isWanted] = [true, false];
  const pause = await refreshOnce().finally(() => (isBusy = false));
  if (isWanted) refresh();
  else if (pause !== null && !document.hidden) timer = setTimeout(refresh, pause);
}

byId("plaintext").hidden = isSecureContext;
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const secret = byId("token").value.trim();
  if (!/^[!-~]+$/.test(secret)) return draw("sign-in-error", "A token has only visible ASCII characters.");
  draw("sign-in-error");
  token.set(secret);
  byId("token").value = "";
  session = new Session(reportSilence);
  refresh();
};
byId("sign-out").onclick = () => {
  signOut();
  refresh(); // a client certificate may still admit this caller
};
byId("filter").oninput = redraw;
document.onvisibilitychange = () => document.hidden || isSignedOut || refresh();
followChoices(() => {
  redraw();
  refresh();
});
refresh();
