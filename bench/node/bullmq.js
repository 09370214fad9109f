// BullMQ as a peer of the benchmark.

import { Queue, Worker } from "bullmq";
import { handle, serve } from "./serve.js";

const url = new URL(process.env.STORE_URL ?? "");
const connection = { host: url.hostname, port: Number(url.port), password: url.password };
const queue = new Queue("bench", { connection, defaultJobOptions: { removeOnComplete: true } });

/** @type {Worker | undefined} */
let worker;

await serve({
  add(jobs) {
    // It takes a delay from a timestamp, and not a time.
    const timestamp = Date.now();
    const specs = jobs.map(({ payload, dueMs }) => ({ name: "bench", data: payload, opts: dueMs ? { timestamp, delay: dueMs - timestamp } : undefined }));
    const [first] = specs;
    return first && specs.length === 1 ? queue.add(first.name, first.data, first.opts) : queue.addBulk(specs);
  },

  async work({ slots }) {
    worker = new Worker("bench", (job) => handle(job.data), { connection, concurrency: slots });
  },

  stop: async () => worker?.close(),

  async count() {
    const { failed = 0, ...others } = await queue.getJobCounts("waiting", "active", "delayed", "failed");
    return { Unfinished: Object.values(others).reduce((a, b) => a + b), Failed: failed };
  },
});
await queue.close();
