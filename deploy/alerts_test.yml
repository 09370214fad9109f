# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: nothing is scraped
    interval: 1m
    input_series:
      - {series: 'weir_store_up{instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - {eval_time: 6m, alertname: WeirMetricsMissing}
      - eval_time: 7m
        alertname: WeirMetricsMissing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No weir process is being scraped, so no other alert can fire."}

  - name: one process loses the store, and another only for a moment
    interval: 1m
    input_series:
      - {series: 'weir_store_up{instance="a"}', values: 1 0 0 0}
      - {series: 'weir_store_up{instance="b"}', values: 1 1 1 0}
    alert_rule_test:
      - eval_time: 3m
        alertname: WeirStoreDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a cannot read its store.}

  - name: an idle queue needs no worker, and another store's workers do not count
    interval: 1m
    input_series:
      - {series: 'weir_slots_wanted{store="eu",queue="mail"}', values: 3x10}
      - {series: 'weir_workers{store="eu",queue="mail"}', values: 0x10}
      - {series: 'weir_slots_wanted{store="us",queue="mail"}', values: 3x10}
      - {series: 'weir_workers{store="us",queue="mail"}', values: 2x10}
      - {series: 'weir_slots_wanted{store="eu",queue="idle"}', values: 0x10}
      - {series: 'weir_workers{store="eu",queue="idle"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: WeirNoWorkers}
      - eval_time: 5m
        alertname: WeirNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical, store: eu, queue: mail}
            exp_annotations: {summary: "Queue mail has jobs to run, and no worker."}

  - name: old jobs alert once for all processes, and not at all behind a pause
    interval: 1m
    input_series:
      - {series: 'weir_oldest_unpaused_seconds{instance="a",queue="mail"}', values: 0+60x30}
      - {series: 'weir_oldest_unpaused_seconds{instance="b",queue="mail"}', values: 0+60x30}
      - {series: 'weir_oldest_ready_seconds{instance="a",queue="held"}', values: 0+60x30}
      - {series: 'weir_oldest_unpaused_seconds{instance="a",queue="held"}', values: 2x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: WeirOldJobs}
      - eval_time: 20m
        alertname: WeirOldJobs
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail}
            exp_annotations: {summary: A job in queue mail has been due for 20m 0s.}

  - name: half of the attempts fail in one queue, a tenth in another, and a third is idle
    interval: 1m
    input_series:
      - {series: 'weir_job_events_total{instance="a",queue="mail",event="retrying"}', values: 0+10x20}
      - {series: 'weir_job_events_total{instance="b",queue="mail",event="succeeded"}', values: 0+10x20}
      - {series: 'weir_job_events_total{queue="sms",event="retrying"}', values: 0+1x20}
      - {series: 'weir_job_events_total{queue="sms",event="succeeded"}', values: 0+9x20}
      - {series: 'weir_job_events_total{queue="idle",event="retrying"}', values: 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: WeirAttemptsFailing
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail}
            exp_annotations: {summary: "In queue mail, 50% of attempts fail."}

  - name: the very first failure and stall alert, and a restart does not
    interval: 1m
    input_series:
      - {series: 'weir_job_events_total{queue="mail",event="failed"}', values: 0 0 1x30}
      - {series: 'weir_job_events_total{queue="sms",event="stalled"}', values: 0 0 1x30}
      - {series: 'weir_job_events_total{queue="restarted",event="failed"}', values: 7 7 0x30}
    alert_rule_test:
      - eval_time: 3m
        alertname: WeirJobsFailed
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail}
            exp_annotations: {summary: "Jobs in queue mail have failed for good, or expired."}
      - eval_time: 3m
        alertname: WeirJobsStalled
        exp_alerts:
          - exp_labels: {severity: warning, queue: sms}
            exp_annotations: {summary: A worker died or lost touch while it ran jobs of queue sms.}
      - {eval_time: 20m, alertname: WeirJobsFailed}
      - {eval_time: 20m, alertname: WeirJobsStalled}

  - name: handlers that stay stuck
    interval: 1m
    input_series:
      - {series: 'weir_jobs_stuck{queue="mail"}', values: 2x10}
      - {series: 'weir_jobs_stuck{queue="sms"}', values: 1 1 0x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: WeirJobsStuck
        exp_alerts:
          - exp_labels: {severity: warning, queue: mail}
            exp_annotations: {summary: "Handlers in queue mail have ignored their timeouts, and hold 2 slots."}

  - name: a pause is forgotten only if jobs wait for it
    interval: 5m
    input_series:
      - {series: 'weir_queue_paused{queue="mail"}', values: 1x80}
      - {series: 'weir_jobs{queue="mail",state="ready"}', values: 9x80}
      - {series: 'weir_queue_paused{queue="empty"}', values: 1x80}
      - {series: 'weir_jobs{queue="empty",state="ready"}', values: 0x80}
    alert_rule_test:
      - {eval_time: 5h, alertname: WeirQueueLeftPaused}
      - eval_time: 6h
        alertname: WeirQueueLeftPaused
        exp_alerts:
          - exp_labels: {severity: info, queue: mail}
            exp_annotations: {summary: "Queue mail has been paused for hours, and has jobs waiting."}
