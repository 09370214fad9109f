// The forms for a queue's settings, and a key's.

import { send, withQuery } from "./api.js";
import { form, invalid, numberOf } from "./dialog.js";
import { rate, seconds } from "./format.js";
import { keyName, name } from "./parts.js";

/** @param {QueueStats} q */
export const limitsOfKeys = (q) => ({ concurrency: q.key_concurrency, rate: q.key_rate, max_backlog: q.key_max_backlog });

/**
 * @param {Limits} limits
 * @param {string} hint
 * @returns {import("./dialog.js").Field[]}
 */
function limitFields({ concurrency, rate: r, max_backlog }, hint, prefix = "", each = "") {
  return [
    { name: `${prefix}concurrency`, label: `Concurrency${each}`, value: concurrency, hint },
    { name: `${prefix}rate`, label: `Rate${each}`, value: r && rate(r) + (r.burst > 1 ? `,burst=${r.burst}` : ""), hint },
    { name: `${prefix}max_backlog`, label: `Backlog${each}`, value: max_backlog, hint },
  ];
}

/**
 * @param {string} field
 * @param {string} text
 */
function setting(field, text) {
  if (field === "share" || text === "unlimited") return text;
  if (field === "ordered") return text === "true";
  if (text === "") return null;
  if (!field.endsWith("rate")) return numberOf(field, text);
  const [, count, per = "", burst = 1] = /^(\d+)\/([^,]+)(?:, *burst=(\d+))?$/.exec(text) ?? [];
  return seconds(per) ? { count: +count, per_seconds: seconds(per), burst: +burst } : invalid(field, "write a rate such as 10/s, 500/15m or 100/m,burst=20");
}

/**
 * Sends only what has been changed, so that a key goes on following its queue in the rest.
 * @param {string} url
 */
function saveTo(url) {
  return async (/** @type {Record<string, string>} */ changed) =>
    send("PATCH", url, Object.fromEntries(Object.entries(changed).map(([field, text]) => [field, setting(field, text.trim())])));
}

/** @param {QueueStats} q */
export function editQueue(q) {
  form(["Queue ", name(q.name)], [
    ...limitFields(q, "no limit"),
    ...limitFields(limitsOfKeys(q), "no limit", "key_", " of a key"),
    { name: "share", label: "Weights divide", value: q.share, options: [["time", "worker time"], ["jobs", "runs"]] },
    { name: "ordered", label: "A key's jobs run", value: String(q.ordered), options: [["false", "side by side"], ["true", "in order"]] },
  ], "A rate is written 10/s or 500/15m. Changes apply to the jobs that are waiting.", "Save", saveTo(withQuery("ui/queue", { queue: q.name })));
}

/**
 * @param {QueueStats} q
 * @param {string} key
 * @param {KeyStats} [stats]
 */
export function editKey(q, key, stats) {
  const inherited = limitFields(limitsOfKeys(q), "");
  const own = limitFields(stats ?? limitsOfKeys(q), "as in the queue");
  form([keyName(key), " in ", name(q.name)], [
    { name: "weight", label: "Weight", value: stats?.weight, hint: "1" },
    ...own.map((field, i) => ({ ...field, value: field.value ?? (inherited[i].value && "unlimited") })),
  ], "A rate is written 10/s or 500/15m. “unlimited” frees the key of its queue's limit.", "Save", saveTo(withQuery("ui/key", { queue: q.name, key })));
}
