# Prometheus alerts for spark-offset-sync. They need Prometheus 2.42 or later. docs/status.md explains the metrics.
#
# An alert about a job keeps every label of its series, yours too, except those that name the process.
# So it carries on when its query moves to another replica or pod. If your scrape configuration adds
# other labels that change in a rollout, add them to each `without`.
#
# `keep_firing_for` carries an alert through a restart, during which there are no series.
#
# Each `runbook_url` points into docs/runbook.md. To make them links, put in the address at which your team
# reads that page. The Helm chart does so with prometheusRule.runbookUrl, and this does it for the plain file:
#
#   sed 's|: docs/runbook.md|: https://git.example.com/spark-offset-sync/blob/main/docs/runbook.md|' alerts.yml
groups:
  - name: spark-offset-sync
    rules:
      - alert: SparkJobStalled
        expr: max without (instance, pod, container, endpoint, node, state) (spark_offset_sync_query_state{state="stalled"})
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Spark query {{ $labels.query }} has stopped finishing batches"
          runbook_url: docs/runbook.md#sparkjobstalled
          description: >-
            Records have waited for longer than stall_after, and no batch has finished. The status page gives
            the cause. With in_batch, the job is stuck in a batch or died in it: look at the driver's log and
            the Spark UI. With not_running, start the job. If batches this slow are normal, raise stall_after
            for the query.

      # Only a job with the listener can report this.
      - alert: SparkJobFailed
        expr: max without (instance, pod, container, endpoint, node, reason) (spark_offset_sync_query_problem{reason="job_failed"})
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Spark query {{ $labels.query }} has ended with an error"
          runbook_url: docs/runbook.md#sparkjobfailed
          description: >-
            The status page shows the first line of the error, and the driver's log has the rest. Restart the
            job once the cause is gone. It resumes from its checkpoint.

      - alert: SparkJobBlockedByTransaction
        expr: max without (instance, pod, container, endpoint, node, reason) (spark_offset_sync_query_warning{reason="open_transaction"})
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "An open transaction keeps Spark query {{ $labels.query }} from reading on"
          runbook_url: docs/runbook.md#sparkjobblockedbytransaction
          description: >-
            The job reads only committed records, and a producer has left a transaction open for longer than
            stall_after. Restarting the job will not help. The status page names the partitions, and
            kafka-transactions.sh describe-producers names the producer.

      # The rates are taken between the ends of batches, so the sawtooth of an hourly job is no growth.
      - alert: SparkJobLagGrowing
        expr: |
          (
            max without (instance, pod, container, endpoint, node) (spark_offset_sync_lag_seconds)
            > max without (instance, pod, container, endpoint, node) (spark_offset_sync_stall_after_seconds)
          )
          and (
            avg without (instance, pod, container, endpoint, node) (avg_over_time(spark_offset_sync_arriving_records_per_second[30m]))
            > 1.02 * avg without (instance, pod, container, endpoint, node) (avg_over_time(spark_offset_sync_finished_records_per_second[30m]))
          )
          and max without (instance, pod, container, endpoint, node, state) (spark_offset_sync_query_state{state="running"})
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spark query {{ $labels.query }} is {{ $value | humanizeDuration }} behind, and falling further"
          runbook_url: docs/runbook.md#sparkjoblaggrowing
          description: >-
            The job finishes batches, but records arrive faster than it works them off. Raise
            maxOffsetsPerTrigger if it is set, or give the job more executors. If one partition holds most of
            the lag, look for a hot key.

      # Only a query with max_lag has a limit.
      - alert: SparkJobTooFarBehind
        expr: |
          max without (instance, pod, container, endpoint, node) (spark_offset_sync_lag_seconds)
          > max without (instance, pod, container, endpoint, node) (spark_offset_sync_max_lag_seconds)
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spark query {{ $labels.query }} is {{ $value | humanizeDuration }} behind, which is more than its max_lag"
          runbook_url: docs/runbook.md#sparkjobtoofarbehind
          description: >-
            The job's oldest unfinished record is older than max_lag allows. If the job runs, raise
            maxOffsetsPerTrigger if it is set, or give the job more executors. The status page shows whether
            it is catching up.

      # The daemon judges each partition by its own margin and its own lag.
      - alert: SparkJobDataLossNear
        expr: |
          min without (instance, pod, container, endpoint, node) (spark_offset_sync_time_to_loss_seconds)
          and max without (instance, pod, container, endpoint, node, reason) (spark_offset_sync_query_warning{reason="loss_near"})
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: "In {{ $value | humanizeDuration }}, Kafka may delete records that Spark query {{ $labels.query }} has not finished"
          runbook_url: docs/runbook.md#sparkjobdatalossnear
          description: >-
            Raise retention.ms and retention.bytes on the job's topics now, which buys time. Then restart the
            job or speed it up. The status page shows each partition's margin.

      # The counter keeps a loss that the job has already skipped.
      - alert: SparkJobDataLost
        expr: |
          max without (instance, pod, container, endpoint, node) (spark_offset_sync_lost_records) > 0
          or max without (instance, pod, container, endpoint, node) (increase(spark_offset_sync_lost_records_total[10m])) > 0
        for: 1m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Kafka has deleted about {{ $value | humanize }} records that Spark query {{ $labels.query }} had not finished"
          runbook_url: docs/runbook.md#sparkjobdatalost
          description: >-
            Raise the topics' retention to stop the loss. With failOnDataLoss=true the job fails at the gap,
            and with false it skips the gap. The daemon's log has each missing range, under the reason
            records_lost.

      - alert: SparkJobOffsetsPastLogEnd
        expr: |
          max without (instance, pod, container, endpoint, node, reason) (
            spark_offset_sync_query_problem{reason="past_log_end"}
            or spark_offset_sync_query_warning{reason="past_log_end"}
          )
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spark query {{ $labels.query }} has offsets past the end of the log"
          runbook_url: docs/runbook.md#sparkjoboffsetspastlogend
          description: >-
            Either the daemon is set to another cluster than the job reads, or the topic was recreated or
            truncated. Compare the job's kafka.bootstrap.servers with the daemon's. Until that is put right,
            no monitor can tell this job's lag.

      # One alert for all queries, since a volume that is not mounted hides every checkpoint.
      - alert: SparkOffsetSyncNoCheckpoint
        expr: count by (job) (spark_offset_sync_query_problem{reason="checkpoint_missing"})
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No checkpoint was found for {{ $value }} of the queries"
          runbook_url: docs/runbook.md#sparkoffsetsyncnocheckpoint
          description: >-
            The status page names the locations. The job has not started yet, its checkpoint was moved or
            deleted, or a volume is not mounted. If the job is gone for good, remove its query.

      # One alert for each reason, however many queries an outage takes with it.
      - alert: SparkOffsetSyncFailing
        expr: count by (job, reason) (spark_offset_sync_query_problem{reason!~"checkpoint_missing|past_log_end|job_failed"})
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Syncing fails for {{ $value }} of the queries: {{ $labels.reason }}"
          runbook_url: docs/runbook.md#sparkoffsetsyncfailing
          description: >-
            The monitoring is broken, and the jobs may be fine. Lag monitors show old offsets for these
            groups. The status page and the daemon's log give the cause and the next step, and
            spark-offset-sync check tests the stores and Kafka.

      - alert: SparkOffsetSyncReloadRefused
        expr: max without (instance, pod, container, endpoint, node) (spark_offset_sync_reload_refused) > 0
        for: 1m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "spark-offset-sync refused its new configuration"
          runbook_url: docs/runbook.md#sparkoffsetsyncreloadrefused
          description: >-
            The daemon goes on with the old configuration, and would not start again with the new one. Its log
            names the key, in the line that says configuration not reloaded. Correct it, try it with
            spark-offset-sync check --offline, and reload.

      # A target that used to be the daemon does not answer, or a deployment that had a daemon in the last
      # day has none, or there is no daemon at all.
      - alert: SparkOffsetSyncDown
        expr: |
          (up == 0 and on (job, instance) last_over_time(spark_offset_sync_build_info[1d]))
          or on (job, namespace) (
            group by (job, namespace) (last_over_time(spark_offset_sync_build_info[1d]))
            unless group by (job, namespace) (spark_offset_sync_build_info)
          )
          or on () absent(spark_offset_sync_build_info)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "spark-offset-sync is down"
          runbook_url: docs/runbook.md#sparkoffsetsyncdown
          description: >-
            Unless another replica has taken over, no offsets are committed, Burrow reports STOP, and the
            other alerts of this group are blind. The jobs are not affected. Look at the daemon's last log
            lines; exit code 78 means a bad configuration.
