// One queue, and how its keys share it.

import { withQuery } from "./api.js";
import { charts, spanTabs } from "./chart.js";
import { duration, number, percent, plural, rate, shellWord } from "./format.js";
import { change, live } from "./live.js";
import { concernList, concerns } from "./overview.js";
import { amount, asOf, badge, bar, button, empty, figure, heading, jobsURL, keyLink, name, oldestWait, pager, searchBox, states, table } from "./parts.js";
import { editKey, editQueue, limitsOfKeys } from "./settings.js";
import { h } from "./view.js";

/** @type {Record<string, string>} */
const causes = { key_paused: "paused", tenant_paused: "tenant paused", key_snoozed: "snoozed", behind_job: "in order", key_concurrency: "at its concurrency", key_rate: "at its rate" };

/** @param {Limits} limits */
function limitWords({ concurrency, rate: r, max_backlog }) {
  return [concurrency && `${number(concurrency)} at once`, r && rate(r), max_backlog && `${number(max_backlog)} waiting`].filter(Boolean).join(", ");
}

/**
 * @param {QueueStats} q
 * @param {number} workers
 */
function summary(q, workers) {
  const [own, ofKeys] = [limitWords(q), limitWords(limitsOfKeys(q))];
  return [plural(workers, "worker"), own && `at most ${own}`, ofKeys && `for each key at most ${ofKeys}`, q.share === "jobs" && "keys share runs", q.ordered && "in order"].filter(Boolean).join(" · ");
}

/**
 * @param {string} path
 * @param {{queue: string, key?: string}} whose
 * @param {boolean} paused
 * @param {string} [look]
 */
function pauseButton(path, whose, paused, look) {
  const done = `${paused ? "Resumed" : "Paused"} ${whose.key === "" ? "the default key" : (whose.key ?? whose.queue)}.`;
  return button(paused ? "Resume" : "Pause", () => change(done, "PATCH", withQuery(path, whose), { paused: !paused }), look);
}

/**
 * @param {QueueStats} q
 * @param {KeyTable} keys
 */
function keyTable(q, { rows }) {
  const widest = Math.max(...rows.flatMap((row) => [row.share, row.due]), 0.01);
  return table(rows, (row) => row.stats.key, [
    ["Key", ({ stats }) => [keyLink(q.name, stats.key), stats.blocked?.map(({ cause, text }) => badge(causes[cause] ?? cause, "warn", text))], "main"],
    [q.share === "time" ? "Share of time" : "Share of runs", ({ share, due }) =>
      h("div.share", { title: `Its weight is ${percent(due)} of those that compete` }, bar(share / widest, due / widest), h("span", null, percent(share)))],
    ["Weight", ({ stats }) => stats.weight, "number"],
    ["Ready", ({ stats }) => amount(stats.ready), "number"],
    ["Oldest wait", ({ stats }) => oldestWait(stats), "number"],
    ["Recent wait", ({ stats }) => (stats.slot_seconds || stats.wait_seconds ? duration(stats.wait_seconds) : ""), "number extra"],
    ["Running", ({ stats }) => amount(stats.running), "number extra"],
    ["Scheduled", ({ stats }) => amount(stats.scheduled), "number extra"],
    rows.some(({ stats }) => limitWords(stats)) && ["Limits", ({ stats }) => limitWords(stats), "extra"],
    live.session?.admin && ["", ({ stats }) => [
      button("Edit", () => editKey(q, stats.key, stats), "small"), pauseButton("ui/key", { queue: q.name, key: stats.key }, stats.paused, "small"),
    ], "number"],
  ]);
}

/**
 * @param {QueueView} queue
 * @param {string | undefined} search
 */
function fairness({ stats, keys }, search) {
  if (!keys) return h("p.hint", null, "Counting keys…");
  const unlisted = live.session?.admin && search && !keys.rows.some((row) => row.stats.key === search) &&
    button(`Set a weight or limits for “${search}”`, () => editKey(stats, search), "small");
  if (keys.rows.length === 0 && search) return empty("No key matches", unlisted);
  if (keys.rows.length === 0) return empty("No key has jobs or settings", "A key is a job's tenant.", `weir add KIND --queue ${shellWord(stats.name)} --key acme`);
  return [keyTable(stats, keys), pager([
    keys.matches > keys.rows.length ? `${number(keys.rows.length)} of ${plural(keys.matches, "key")}, the fullest and the busiest. ` : "",
    asOf(keys.age),
    "A bar is a key's share of about the last minute. The mark is the share of its weight, among the active keys. What one leaves unused goes to the others.",
    unlisted,
  ])];
}

/** @type {import("./live.js").Page<QueueView>} */
export const queue = {
  title: (params) => params.name ?? "Queue",
  async load({ get, params: { name, span, search }, fresh, previous }) {
    const data = await get("ui/queue", { queue: name, span, search, fresh });
    return { ...data, counting: !data.keys, keys: data.keys ?? previous?.keys };
  },
  pending: (data) => "counting" in data && !!data.counting,
  view(data, { search }) {
    const { stats, workers } = data;
    return [
      heading(h("h1", null, name(stats.name), stats.paused && badge("paused", "warn"), h("small", null, summary(stats, workers))),
        spanTabs(), live.session?.admin && [button("Settings", () => editQueue(stats)), pauseButton("ui/queue", { queue: stats.name }, stats.paused)]),
      h("div.card.notes", null, concernList(concerns(search ? { ...data, keys: undefined } : data))),
      h("div.card.large", null,
        h("div.figures", null,
          figure("Oldest wait", oldestWait(stats)),
          states.map((state) => figure(state, amount(stats[state]), jobsURL({ queue: stats.name, state })))),
        charts(data.chart)),
      h("section.card.keys", null, heading(h("h2", null, "Who gets the work"), searchBox("search", "Find a key")), fairness(data, search)),
    ];
  },
};
