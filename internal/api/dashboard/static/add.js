// The form that adds a job.

import { send, withQuery } from "./api.js";
import { form, invalid, numberOf } from "./dialog.js";
import { seconds } from "./format.js";

/**
 * A copy has the job's options and metadata, but not its unique name, its times or its schedule's tick.
 * @param {Job} [like]
 */
export function addJob(like, payload = "{}") {
  const { kind, queue, key, priority, max_attempts, max_stalls, backoff_seconds, timeout_seconds, sequence, urgent, costs } = like ?? {};
  const meta = Object.fromEntries(Object.entries(like?.meta ?? {}).filter(([name]) => !name.startsWith("weir.")));
  form(like ? `Copy job ${like.id}` : "Add a job", [
    { name: "kind", label: "Kind", value: kind },
    { name: "queue", label: "Queue", value: queue, hint: "the kind" },
    { name: "key", label: "Key", value: key, hint: "the default key" },
    { name: "priority", label: "Priority", value: priority, hint: "0" },
    { name: "max_attempts", label: "Attempts", value: max_attempts, hint: "25" },
    { name: "delay_seconds", label: "Delay", hint: "none, or such as 10m" },
    { name: "payload", label: "Payload", value: payload, long: true },
  ], "", "Add", async ({ payload: json = payload, ...changed }) => {
    /** @type {Record<string, unknown>} */
    const job = {
      kind: kind ?? "", queue, key, priority, max_attempts, max_stalls, backoff_seconds, timeout_seconds, sequence, urgent, costs, meta,
    };
    for (const [field, text] of Object.entries(changed)) job[field] = text ? valueOf(field, text) : undefined;
    try {
      JSON.parse(json);
    } catch (error) {
      invalid("payload", error instanceof Error ? error.message : "it is not JSON");
    }
    // The payload goes as it was typed: parsing it would round large numbers.
    const { id } = await (await send("POST", "v1/jobs", `${JSON.stringify(job).slice(0, -1)},"payload":${json}}`)).json();
    location.hash = withQuery("#/job", { id });
  });
}

/**
 * @param {string} field
 * @param {string} text
 */
function valueOf(field, text) {
  if (field === "delay_seconds") return seconds(text) >= 0 ? seconds(text) : invalid(field, "write a duration such as 30s, 10m or 2h");
  return field === "priority" || field === "max_attempts" ? numberOf(field, text) : text;
}
