// One job: why it waits, what it carries, and what has happened to it.

import { actOnAll, actOnOne } from "./actions.js";
import { addJob } from "./add.js";
import { withQuery } from "./api.js";
import { dateTime, duration, indent, number, percent } from "./format.js";
import { live } from "./live.js";
import { badge, bar, button, heading, jobLink, jobsURL, keyLink, name, queueLink, tabs, when } from "./parts.js";
import { h } from "./view.js";

/** @typedef {import("./view.js").Child} Child */

/** @type {Record<string, string>} */
const events = {
  enqueued: "Added", running: "Running", succeeded: "Succeeded", retrying: "Failed, to be retried", failed: "Failed for good",
  stalled: "Stalled: its worker was lost", interrupted: "Interrupted by a shutdown", snoozed: "Snoozed", cancelled: "Cancelled",
  expired: "Expired", replaced: "Replaced by a later job", retried: "Retried on request", parked: "Parked, to wait in a step",
};

/** @param {string} worker */
const workerLink = (worker) => h("a", { href: withQuery("#/workers", { worker }) }, name(worker));

/** @param {string} error */
function errorText(error) {
  const [first, ...rest] = error.split("\n");
  if (rest.length === 0) return h("pre.error", null, first);
  return h("details", null, h("summary.error", null, name(first)), h("pre", null, rest.join("\n").replace(/^\n+/, "")));
}

/** @param {Job} job */
function timeline({ history = [], state, started_at, updated_at, worker, attempts_spent }) {
  /** @type {HistoryEntry[]} */
  const running = state === "running" ? [{ at: started_at ?? updated_at, event: "running", attempt: attempts_spent + 1, worker }] : [];
  return h("ol.timeline", null, [...history, ...running].map(({ at, event, attempt, worker, error }, i) =>
    h("li", { class: event, key: `${i} ${event}` },
      h("div", null, h("b", null, events[event] ?? event), h("time.hint", { datetime: at }, dateTime(at))),
      h("div.hint", null, !!attempt && `Attempt ${attempt} `, worker && ["on ", workerLink(worker)]),
      error && errorText(error))).reverse());
}

/** @param {Job} job */
function facts(job) {
  /** @type {[Child, Child][]} */
  const all = [
    ["Kind", h("a", { href: jobsURL({ kind: job.kind }) }, name(job.kind))],
    ["Queue", queueLink(job.queue)],
    ["Key", keyLink(job.queue, job.key)],
    ["Priority", `${job.priority}`],
    ["Urgent", job.urgent && "yes"],
    ["Sequence", job.sequence && name(job.sequence)],
    ["Group", job.group && name(job.group)],
    ["Costs", job.costs && Object.entries(job.costs).map(([limit, cost]) => h("div", null, name(limit), `: ${number(cost)}`))],
    ["Attempts", `${job.attempts_spent} spent of ${job.max_attempts}`],
    ["Stalls", `${job.stalls} of ${job.max_stalls}`],
    ["Timeout", job.timeout_seconds && duration(job.timeout_seconds)],
    ["Unique name", job.unique && name(job.unique)],
    ["Added", when(job.created_at)],
    ["Due", !job.finished_at && job.run_at && when(job.run_at)],
    ["Expires", job.expires_at && when(job.expires_at)],
    ["Ran for", job.started_at && job.finished_at && duration((Date.parse(job.finished_at) - Date.parse(job.started_at)) / 1000)],
    ...Object.entries(job.meta ?? {}).map(([label, value]) => /** @type {[Child, Child]} */ ([name(label), name(value)])),
  ];
  return h("dl", null, all.filter(([, value]) => value).map(([label, value]) => [h("dt", null, label), h("dd", null, value)]));
}

/** @param {Job} job */
function standing({ waiting, progress, finished_at }) {
  if (waiting) {
    return [h("h2", null, "Why it is waiting"), h("ul.reasons", null, waiting.map(({ text, job }) => h("li", null, name(text), job && [": ", jobLink(job)])))];
  }
  const { done = 0, total = 0, note = "" } = progress ?? {};
  return progress && [
    h("h2", null, finished_at ? "Last progress" : "Progress"),
    h("div.status", null, h("span", null, number(done), total > 0 && ` of ${number(total)} (${percent(done / total)})`, " ", name(note)), total > 0 && bar(done / total)),
  ];
}

/** @type {import("./live.js").Page<{info: Job, payload: string, result: string}>} */
export const job = {
  title: ({ id }) => `Job ${id ?? ""}`,
  async load({ get, getText, params, previous }) {
    const path = `v1/jobs/${/^\d+$/.test(params.id ?? "") ? params.id : 0}`;
    const [info, payload] = await Promise.all([get(path, { explain: "true" }), previous?.payload ?? getText(`${path}/payload`)]);
    const same = previous && previous.info.finished_at === info.finished_at;
    return { info, payload, result: info.state !== "succeeded" ? "" : same ? previous.result : await getText(`${path}/result`) };
  },
  view({ info, payload, result }, params) {
    const json = (/** @type {string} */ text) => h("pre.json", { tabindex: 0 }, params.json ? indent(text) : text);
    const remove = () => actOnAll("delete", { ids: [info.id] }, `job ${info.id}`, () => (location.hash = "#/jobs"));
    return [
      heading(h("h1", null, `Job ${info.id}`, badge(info.state, info.state), info.held && badge("held", "scheduled"), info.parked && badge("parked", "scheduled"),
        info.cancelling && badge("stopping", "warn")),
        actOnOne("retry", info, "primary"), actOnOne("cancel", info),
        live.session?.enqueue && button("Copy…", () => addJob(info, payload)), live.session?.admin && button("Delete…", remove)),
      h("div.split", null,
        h("div.stack", null,
          h("section.card.notes", null, standing(info)),
          h("section.card.payload", null, heading(h("h2", null, "Payload"), tabs("Layout", "json", [[undefined, "As stored"], ["indented", "Indented"]])), json(payload)),
          result && h("section.card.result", null, h("h2", null, "Result"), json(result)),
          h("section.card", null, h("h2", null, "Timeline"), timeline(info))),
        h("aside.card", null, facts(info))),
    ];
  },
};
