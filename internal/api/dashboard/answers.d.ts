// What the server answers. Only the type checker reads this file.

type State = "scheduled" | "ready" | "running" | "succeeded" | "failed" | "cancelled" | "expired";

interface Session { admin: boolean; enqueue: boolean }
interface Reason { cause: string; text: string; job?: string }
interface Rate { count: number; per_seconds: number; burst: number }
interface Limits { concurrency: number | null; rate: Rate | null; max_backlog: number | null }

interface QueueStats extends Limits, Record<State, number> {
  name: string;
  blocked: number;
  paused: boolean;
  oldest_ready_seconds: number;
  key_concurrency: number | null;
  key_rate: Rate | null;
  key_max_backlog: number | null;
  share: "jobs" | "time";
  ordered: boolean;
}

interface KeyStats extends Limits {
  key: string;
  scheduled: number;
  ready: number;
  running: number;
  oldest_ready_seconds: number;
  slot_seconds: number;
  slot_share: number;
  wait_seconds: number;
  paused: boolean;
  blocked?: Reason[];
  weight: number;
}

interface Point {
  at: number;
  runs?: number;
  succeeded?: number;
  retrying?: number;
  failed?: number;
  stalled?: number;
  waited?: number;
  max_wait?: number;
}

interface Chart { now: number; lag: number; length: number; step: number; points: Point[] }
interface KeyRow { stats: KeyStats; share: number; due: number }
interface KeyTable { rows: KeyRow[]; matches: number; waiting: number; ready: number; age: number; flooded: boolean }
interface QueueView { stats: QueueStats; workers: number; stalls: number; problem?: string; chart?: Chart; keys?: KeyTable }
interface Overview { warnings: string[]; queues: QueueView[]; shown: string[]; pages: number; workers: number; overdue: number }

interface FailureGroup {
  text: string;
  match: string;
  jobs: number;
  failed: number;
  queues: Record<string, number>;
  keys: number;
  top_key: string;
  top_jobs: number;
  latest: string;
}

interface Failures { groups: FailureGroup[]; jobs: number; partial: boolean; age: number }
interface HistoryEntry { at: string; event: string; attempt?: number; error?: string; worker?: string }

interface Job {
  id: string;
  kind: string;
  queue: string;
  key: string;
  priority: number;
  state: State;
  meta?: Record<string, string>;
  sequence?: string;
  urgent?: boolean;
  costs?: Record<string, number>;
  unique?: string;
  attempts_spent: number;
  max_attempts: number;
  stalls: number;
  max_stalls: number;
  backoff_seconds: number;
  timeout_seconds?: number;
  error: string | null;
  progress?: { done: number; total?: number; note?: string };
  worker?: string;
  cancelling?: boolean;
  created_at: string;
  updated_at: string;
  run_at: string | null;
  held?: boolean;
  parked?: boolean;
  group?: string;
  started_at: string | null;
  finished_at: string | null;
  expires_at?: string;
  waiting?: Reason[];
  history?: HistoryEntry[];
}

interface JobPage { jobs: Job[]; next?: string }
interface WorkerInfo { name: string; queues: string[]; concurrency: number; held: number; started_at: string; seen_at: string; overdue: boolean }

interface Schedule {
  name: string;
  cron: string;
  zone: string;
  job: { kind: string; queue: string; key: string };
  paused: boolean;
  error?: string;
  next: string[];
  history: { at: string; outcome: string; job?: string }[];
}
