// Graphile Worker as a peer of the benchmark.

import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { handle, serve } from "./serve.js";

const options = {
  connectionString: process.env.STORE_URL,
  maxPoolSize: 25,
  logger: new Logger(() => (level, message) => {
    if (level === "error") console.error(message);
  }),
};
const utils = await makeWorkerUtils(options);
await utils.migrate();

/** @type {import("graphile-worker").Runner | undefined} */
let runner;

await serve({
  add(jobs) {
    const specs = jobs.map(({ payload, dueMs }) => ({ identifier: "bench", payload, runAt: dueMs ? new Date(dueMs) : undefined }));
    const [first] = specs;
    return first && specs.length === 1 ? utils.addJob(first.identifier, first.payload, { runAt: first.runAt }) : utils.addJobs(specs);
  },

  async work({ slots, batching }) {
    const worker = batching ? { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 } : {};
    runner = await run({ ...options, concurrency: slots, noHandleSignals: true, crontab: "", taskList: { bench: handle }, preset: { worker } });
  },

  stop: async () => runner?.stop(),

  async count() {
    const { rows } = await utils.withPgClient((client) =>
      client.query(`SELECT count(*)::integer AS "Unfinished", count(last_error)::integer AS "Failed" FROM graphile_worker._private_jobs`),
    );
    return rows[0];
  },
});
await utils.release();
