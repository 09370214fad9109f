// Graphile Worker as a peer of the benchmark. graphile.go has the other end.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Logger, makeWorkerUtils, run } from "graphile-worker";

/** @typedef {{ n: number, sleepMs?: number, since?: number }} Payload */
/** @typedef {{ sleepMs: number, timed: boolean, dueMs: number }} Spec */

const options = {
  connectionString: process.env.DATABASE_URL,
  maxPoolSize: 25,
  logger: new Logger(() => (level, message) => {
    if (level === "error") console.error(message);
  }),
};
const utils = await makeWorkerUtils(options);
await utils.migrate();

/** @type {import("graphile-worker").Runner | undefined} */
let runner;

/** @type {{ Runs: number, Waits: number[] }} */
let news = { Runs: 0, Waits: [] };

/** @returns {number} The wall clock, in milliseconds with a fraction. */
const now = () => performance.timeOrigin + performance.now();

/** @param {object} message */
const send = (message) => process.stdout.write(JSON.stringify(message) + "\n");

/** @type {import("graphile-worker").Task} */
async function handle(payload) {
  const { since, sleepMs } = /** @type {Payload} */ (payload);
  const wait = since && now() - since;
  if (sleepMs) await sleep(sleepMs);
  if (news.Runs++ === 0) {
    setTimeout(() => {
      send(news);
      news = { Runs: 0, Waits: [] };
    }, 5);
  }
  if (wait !== undefined) news.Waits.push(wait);
}

/** @param {Spec[]} specs */
async function add(specs) {
  const jobs = specs.map(({ sleepMs, timed, dueMs }) => ({
    identifier: "bench",
    payload: { n: 123, sleepMs: sleepMs || undefined, since: timed ? dueMs || now() : undefined },
    runAt: dueMs ? new Date(dueMs) : undefined,
  }));
  const [first] = jobs;
  if (first && jobs.length === 1) await utils.addJob(first.identifier, first.payload, { runAt: first.runAt });
  else await utils.addJobs(jobs);
}

/** @param {{ jobs: number, batch: number, callers: number }} args */
async function load({ jobs, batch, callers }) {
  const caller = async () => {
    while (jobs > 0) {
      const size = Math.min(batch, jobs);
      jobs -= size;
      await add(Array(size).fill({ sleepMs: 0, timed: false, dueMs: 0 }));
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
}

/** @param {{ slots: number, batching: boolean }} args */
async function work({ slots, batching }) {
  const worker = batching ? { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 } : {};
  runner = await run({ ...options, concurrency: slots, noHandleSignals: true, crontab: "", taskList: { bench: handle }, preset: { worker } });
}

async function stop() {
  await runner?.stop();
}

async function count() {
  const { rows } = await utils.withPgClient((client) =>
    client.query(`SELECT count(*)::integer AS "Unfinished", count(last_error)::integer AS "Failed" FROM graphile_worker._private_jobs`),
  );
  return { Counts: rows[0] };
}

/** @type {Record<string, (args: any) => Promise<object | void>>} */
const methods = { add, load, work, stop, count };

for await (const line of createInterface({ input: process.stdin })) {
  const { call, method, args } = JSON.parse(line);
  methods[method]?.(args).then(
    (answer) => send({ Call: call, ...answer }),
    (error) => send({ Call: call, Error: String(error) }),
  );
}
await utils.release();
