// The jobs that match a filter, which is kept in the URL.

import { actOnAll, actOnOne, actions } from "./actions.js";
import { extent, failureTable } from "./failures.js";
import { dateTime, seconds } from "./format.js";
import { amend, live, refresh } from "./live.js";
import { badge, bar, button, empty, heading, jobLink, keyLink, keyName, name, pager, queueLink, searchBox, states, table, tabs, when } from "./parts.js";
import { engaged, h } from "./view.js";

/** @typedef {import("./live.js").Params} Params */
/** @typedef {JobPage & {searching?: boolean, slow?: boolean, held?: boolean}} Found */

const pageSize = 50;
const spans = [["", "Any time"], ["15m", "Last 15 minutes"], ["1h", "Last hour"], ["1d", "Last day"], ["7d", "Last week"]];

/**
 * Takes the filter from the URL. Its "since" is a time, or a duration before now.
 * @param {Params} params
 */
function filterOf({ state, queue, key, kind, error, since, until }) {
  const within = seconds(since ?? "");
  return { state, queue, key, kind, error, until, since: within ? new Date(Date.now() - 1000 * within).toISOString() : since };
}

/**
 * Reads a page of jobs. The server searches for a moment at a time, so this shows what it has and goes on.
 * @param {import("./api.js").Query} query
 * @param {import("./live.js").Loading<any>["get"]} get
 * @param {(found: Found) => void} show
 * @returns {Promise<Found>}
 */
export async function search(query, get, show) {
  /** @type {Found} */
  let found = await get("ui/jobs", { ...query, limit: pageSize });
  while (found.next && found.jobs.length < pageSize) {
    show({ ...found, searching: true });
    const more = await get("ui/jobs", { ...query, cursor: found.next, limit: pageSize - found.jobs.length });
    found = { jobs: [...found.jobs, ...more.jobs], next: more.next, slow: true };
  }
  return found;
}

/** @param {Job} job */
function remark({ state, error, progress, worker, run_at, cancelling, held }) {
  if (state === "running") return [cancelling && badge("stopping", "warn"), !!progress?.total && bar(progress.done / progress.total), h("span.hint", null, name(worker ?? ""))];
  if (error) return h("span.error", { title: error.slice(0, 1000) }, name(error.slice(0, 300).split("\n")[0]));
  return state === "scheduled" && h("span.hint", null, run_at ? ["due ", when(run_at)] : held ? "waits for other jobs" : "waits in a step");
}

/** @param {Job[]} jobs */
export function jobTable(jobs) {
  return table(jobs, (job) => job.id, [
    ["Id", (job) => jobLink(job.id)],
    ["State", (job) => badge(job.state, job.state)],
    ["Kind", (job) => name(job.kind), "name"],
    ["Queue", (job) => queueLink(job.queue), "name extra"],
    ["Key", (job) => keyLink(job.queue, job.key), "name"],
    ["Detail", remark, "main"],
    ["Attempts", (job) => `${job.attempts_spent}/${job.max_attempts}`, "number extra"],
    ["Changed", (job) => when(job.updated_at), "number extra"],
    live.session?.admin && ["", (job) => (job.finished_at ? job.state !== "succeeded" && actOnOne("retry", job, "small") : actOnOne("cancel", job, "small")), "number extra"],
  ]);
}

/** @param {Params} params */
function timeFields({ since = "", until }) {
  const custom = !!until || !spans.some(([value]) => value === since);
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target: { value } }) => amend({ until: undefined, since: value === "custom" ? filterOf({ since: since || "1h" }).since : value || undefined });
  /** @type {(param: "since" | "until", label: string) => import("./view.js").Child} */
  const field = (param, label) => {
    const time = filterOf(live.params)[param];
    return h("input", {
      type: "datetime-local", "aria-label": label, title: label, value: time && dateTime(time).slice(0, 16),
      onchange: (/** @type {{target: HTMLInputElement}} */ { target }) => amend({ [param]: new Date(target.value).toJSON() ?? undefined }),
    });
  };
  return [
    h("select", { "aria-label": "Last changed", value: custom ? "custom" : since, onchange }, [...spans, ["custom", "Between…"]].map(([value, text]) => h("option", { value }, text))),
    custom && [field("since", "From"), field("until", "Until")],
  ];
}

/** @param {Params} params */
function bulkButtons(params) {
  /** @param {keyof actions} action */
  const act = (action) => {
    const { state, queue, key, kind, error, since, until } = filterOf(params);
    const list = (/** @type {string | undefined} */ value) => (value === undefined ? undefined : [value]);
    actOnAll(action, { states: state?.split(","), queues: list(queue), keys: list(key), kinds: list(kind), error, since, until }, [
      `all ${state ?? ""} jobs`, kind && [" of kind ", name(kind)], queue && [" in ", name(queue)], key !== undefined && [" of ", keyName(key)],
      error && [" with “", name(error), "”"], since && ` since ${dateTime(since)}`, until && ` until ${dateTime(until)}`,
    ]);
  };
  return /** @type {const} */ (["retry", "cancel", "delete"]).map((action) =>
    (!params.state || actions[action].takes.some((state) => params.state?.includes(state))) && button(`${actions[action].verb} all…`, () => act(action)));
}

/**
 * @param {Found} found
 * @param {Params} params
 */
function list({ jobs, next, searching, slow, held }, params) {
  const again = slow && !searching && ["This search takes a while, so it is not repeated. ", button("Search again", () => refresh(true), "small")];
  const note = searching ? `Searching… at job ${next}` : held ? "Holding still: these jobs are kept up to date, and new ones are not added." : "Newest first.";
  const links = pager(again || note, params.cursor && ["Newest", {}], !searching && next && ["Older", { cursor: next }]);
  if (jobs.length > 0 || searching) return [jobs.length > 0 && jobTable(jobs), links];
  if (params.cursor) return [empty("No older job matches"), links];
  if (Object.keys(params).length === 0) return empty("No jobs yet", "Add one:", `weir add hello '{"to":"world"}'`);
  return [empty("No job matches", h("a", { href: "#/jobs" }, "Clear the filter")), again && links];
}

/**
 * @param {Failures | null | undefined} failures
 * @param {Params} params
 */
function groups(failures, params) {
  if (!failures) return h("p.hint", null, "Looking…");
  if (!failures.jobs && !failures.partial) return empty("No job that matches has an error");
  return [failureTable(failures, { ...params, view: undefined }), pager(extent(failures))];
}

/** @type {import("./live.js").Page<{found?: Found, failures?: Failures | null}>} */
export const jobs = {
  title: () => "Jobs",
  async load({ get, params, previous, fresh, show }) {
    if (params.view === "errors") {
      const within = seconds(params.since ?? "");
      return { failures: await get("ui/failures", { ...filterOf(params), ...(within && { since: undefined, within }), fresh }) };
    }
    // The list is not refreshed while somebody is reading it, or after a slow search.
    const [before, rows] = [previous?.found, document.querySelector("tbody")];
    if (before && !before.searching && !fresh && (before.slow || (rows && (engaged(rows) || rows.getBoundingClientRect().top < 0)))) {
      const id = before.jobs.map((job) => job.id);
      return { found: { ...before, held: true, jobs: id.length ? (await get("ui/jobs", { id })).jobs : [] } };
    }
    return { found: await search({ ...filterOf(params), cursor: params.cursor }, get, (found) => show({ found })) };
  },
  pending: ({ failures }) => failures === null,
  view: ({ found, failures }, params) => [
    heading(h("h1", null, "Jobs"), tabs("View", "view", [[undefined, "List"], ["errors", "By error"]]), live.session?.admin && !params.view && bulkButtons(params)),
    h("section.card", null,
      tabs("State", "state", [[undefined, "all"], ...states.map((state) => /** @type {[string, string]} */ ([state, state]))]),
      h("div.filters", { role: "search" },
        searchBox("error", "Error contains"), searchBox("queue", "Queue"),
        params.key === "" ? button("default key ✕", () => amend({ key: undefined })) : searchBox("key", "Key"),
        searchBox("kind", "Kind"), timeFields(params)),
      found ? list(found, params) : groups(failures, params)),
  ],
};
