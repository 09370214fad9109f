// What the peers that run in Node have in common. node.go has the other end.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {{ n: number, sleepMs?: number, since?: number }} Payload */
/** @typedef {{ payload: Payload, dueMs: number }} Job */
/** @typedef {{ sleepMs: number, timed: boolean, dueMs: number }} Spec */

/**
 * @typedef {object} Peer
 * @property {(jobs: Job[]) => Promise<unknown>} add Makes one call, whatever the number of jobs.
 * @property {(args: { slots: number, batching: boolean }) => Promise<void>} work Starts a worker that calls handle.
 * @property {() => Promise<void>} stop
 * @property {() => Promise<{ Unfinished: number, Failed: number }>} count
 */

/** @type {{ Runs: number, Waits: number[] }} */
let news = { Runs: 0, Waits: [] };

/** @returns {number} The wall clock, in milliseconds with a fraction. */
const now = () => performance.timeOrigin + performance.now();

/** @param {object} message */
const send = (message) => process.stdout.write(JSON.stringify(message) + "\n");

/**
 * Tells of a run as it starts, so that a crash can come in the middle of it.
 * @param {unknown} payload
 */
export async function handle(payload) {
  const { since, sleepMs } = /** @type {Payload} */ (payload);
  if (since) news.Waits.push(now() - since);
  if (news.Runs++ === 0) {
    setTimeout(() => {
      send(news);
      news = { Runs: 0, Waits: [] };
    }, 5);
  }
  if (sleepMs) await sleep(sleepMs);
}

/** @type {(spec: Spec) => Job} */
const jobOf = ({ sleepMs, timed, dueMs }) => ({
  payload: { n: 123, sleepMs: sleepMs || undefined, since: timed ? dueMs || now() : undefined },
  dueMs,
});

/**
 * Answers calls until the input ends.
 * @param {Peer} peer
 */
export async function serve(peer) {
  /** @param {Spec[]} specs */
  const add = async (specs) => void (await peer.add(specs.map(jobOf)));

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

  /** @type {Record<string, (args: any) => Promise<object | void>>} */
  const methods = { add, load, work: peer.work, stop: peer.stop, count: async () => ({ Counts: await peer.count() }) };

  for await (const line of createInterface({ input: process.stdin })) {
    const { call, method, args } = JSON.parse(line);
    methods[method]?.(args).then(
      (answer) => send({ Call: call, ...answer }),
      (error) => send({ Call: call, Error: String(error) }),
    );
  }
}
