# Prometheus alert rules for weir. docs/production.md says what to do about each.
#
# Every process reports the gauges of the whole store, so the rules take their maximum. If you have
# several stores, give each one's targets a label "store", and the rules keep them apart.
groups:
  - name: weir
    rules:
      - alert: WeirMetricsMissing
        expr: absent(weir_store_up)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No weir process is being scraped, so no other alert can fire.

      - alert: WeirStoreDown
        expr: weir_store_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot read its store."

      - alert: WeirNoWorkers
        expr: max by (store, queue) (weir_slots_wanted) > 0 and max by (store, queue) (weir_workers) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Queue {{ $labels.queue }} has jobs to run, and no worker.

      - alert: WeirOldJobs
        expr: max by (store, queue) (weir_oldest_unpaused_seconds) > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A job in queue {{ $labels.queue }} has been due for {{ $value | humanizeDuration }}.

      - alert: WeirAttemptsFailing
        expr: |
          sum by (store, queue) (rate(weir_job_events_total{event=~"retrying|failed"}[5m]))
            / sum by (store, queue) (rate(weir_job_events_total{event=~"retrying|failed|succeeded"}[5m]))
            > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: In queue {{ $labels.queue }}, {{ $value | humanizePercentage }} of attempts fail.

      - alert: WeirJobsFailed
        expr: sum by (store, queue) (increase(weir_job_events_total{event=~"failed|expired"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Jobs in queue {{ $labels.queue }} have failed for good, or expired.

      - alert: WeirJobsStalled
        expr: sum by (store, queue) (increase(weir_job_events_total{event="stalled"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A worker died or lost touch while it ran jobs of queue {{ $labels.queue }}.

      - alert: WeirJobsStuck
        expr: max by (store, queue) (weir_jobs_stuck) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Handlers in queue {{ $labels.queue }} have ignored their timeouts, and hold {{ $value }} slots.

      - alert: WeirQueueLeftPaused
        expr: max by (store, queue) (weir_queue_paused) == 1 and max by (store, queue) (weir_jobs{state="ready"}) > 0
        for: 6h
        labels:
          severity: info
        annotations:
          summary: Queue {{ $labels.queue }} has been paused for hours, and has jobs waiting.
