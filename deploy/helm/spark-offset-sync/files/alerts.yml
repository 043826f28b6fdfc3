# Prometheus alerts for spark-offset-sync. They need Prometheus 2.42 or later. Load the whole file, since the
# alerts read the recording rules at its top.
#
# An alert about a job keeps every label of its series, yours too, except those that name the process.
# So it carries on when its query moves to another replica or pod. If your scrape configuration adds
# other labels that change in a rollout, add them to each `without` that names `instance`.
#
# The daemons that share a `job` and a `namespace` label count as one deployment.
#
# Each `runbook_url` points into docs/runbook.md. To make them links, put in the address at which your team
# reads that page. The Helm chart does so with prometheusRule.runbookUrl, and this does it for the plain file:
#
#   sed 's|: docs/runbook.md|: https://git.example.com/spark-offset-sync/blob/main/docs/runbook.md|' alerts.yml
groups:
  - name: spark-offset-sync
    rules:
      # A replica that does not answer, while the others have taken over all of its work.
      - record: spark_offset_sync:replica_down
        expr: |
          up == 0
          and on (job, instance) (last_over_time(spark_offset_sync_replica_share[1d]) or spark_offset_sync:replica_down)
          and on (job, namespace) sum by (job, namespace) (spark_offset_sync_replica_share) > 0.999

      # Any other daemon that does not answer, or a deployment that had a daemon in the last day and has none.
      - record: spark_offset_sync:daemon_down
        expr: |
          (
            up == 0
            and on (job, instance) (
              last_over_time(spark_offset_sync_build_info[1d])
              or spark_offset_sync:daemon_down
              or last_over_time(spark_offset_sync:replica_down[5m])
            )
            unless spark_offset_sync:replica_down
          )
          or on (job, namespace) (
            group by (job, namespace) (last_over_time(spark_offset_sync_build_info[1d]))
            unless group by (job, namespace) (spark_offset_sync_build_info)
          )

      # The next rules say what is wrong with each job at this moment. The value is the alert's figure, if it has one.
      - record: spark_offset_sync:trouble_seen
        expr: |
          max without (instance, pod, container, endpoint, node) (
            spark_offset_sync_query_problem{reason=~"job_failed|past_log_end|checkpoint_missing"}
            or spark_offset_sync_query_warning{reason=~"past_log_end|open_transaction|watermark_ahead|records_skipped|retired_with_lag|leftover_group"}
          )

      - record: spark_offset_sync:trouble_seen
        labels: { reason: stalled }
        expr: |
          max without (instance, pod, container, endpoint, node, state) (
            spark_offset_sync_query_state{state="stalled"} unless ignoring (state) spark_offset_sync_stall_is_tentative == 1
          )

      - record: spark_offset_sync:trouble_seen
        labels: { reason: may_be_stalled }
        expr: max without (instance, pod, container, endpoint, node) (spark_offset_sync_stall_is_tentative == 1)

      # The rates are taken between the ends of batches, so the sawtooth of an hourly job is no growth.
      - record: spark_offset_sync:trouble_seen
        labels: { reason: lag_growing }
        expr: |
          (
            max without (instance, pod, container, endpoint, node) (spark_offset_sync_lag_seconds)
            > max without (instance, pod, container, endpoint, node) (spark_offset_sync_stall_after_seconds)
          )
          and (
            avg without (instance, pod, container, endpoint, node) (avg_over_time(spark_offset_sync_arriving_records_per_second[30m]))
            > 1.02 * avg without (instance, pod, container, endpoint, node) (avg_over_time(spark_offset_sync_finished_records_per_second[30m]))
          )
          and max without (instance, pod, container, endpoint, node, state) (spark_offset_sync_query_state{state=~"running|failing"})

      # Only a query with max_lag has a limit.
      - record: spark_offset_sync:trouble_seen
        labels: { reason: max_lag_exceeded }
        expr: |
          max without (instance, pod, container, endpoint, node) (spark_offset_sync_lag_seconds)
          > max without (instance, pod, container, endpoint, node) (spark_offset_sync_max_lag_seconds)

      # The daemon judges each partition by its own margin and its own lag.
      - record: spark_offset_sync:trouble_seen
        labels: { reason: loss_near }
        expr: |
          min without (instance, pod, container, endpoint, node) (spark_offset_sync_time_to_loss_seconds)
          and max without (instance, pod, container, endpoint, node, reason) (spark_offset_sync_query_warning{reason="loss_near"})

      # The counter keeps a loss that the job has since passed. It shows no increase for a loss that was open when
      # the daemon started, but the time of the last loss shows that one.
      - record: spark_offset_sync:trouble_seen
        labels: { reason: records_lost }
        expr: |
          max without (instance, pod, container, endpoint, node) (
            spark_offset_sync_lost_records > 0
            or spark_offset_sync_skipped_records
            or increase(spark_offset_sync_lost_records_total[10m]) > 0
            or spark_offset_sync_lost_records_total and time() - spark_offset_sync_last_loss_timestamp_seconds < 600
          )

      # A job's trouble lasts until the daemon sees that it is over. So it is kept while the job's lag is unknown.
      # It is also kept while the job is missing, if a daemon is down or cannot look for its jobs.
      - record: spark_offset_sync:trouble
        expr: |
          spark_offset_sync:trouble_seen
          or spark_offset_sync:trouble and on (job, namespace, query, group) (
            spark_offset_sync_query_state{state=~"failing|stalled"} unless ignoring (state) spark_offset_sync_lag_records
            or spark_offset_sync_query_state{state="waiting"} unless ignoring (state) spark_offset_sync_last_sync_success_timestamp_seconds
          )
          or spark_offset_sync:trouble unless on (job, namespace, query, group) spark_offset_sync_query_state and on (job, namespace) (
            last_over_time(spark_offset_sync:daemon_down[5m])
            or spark_offset_sync_query_problem{group="", reason=~"store_.*|kafka_.*|reading_overdue"}
          )

      # How many of each team's queries were not watched properly in the last two minutes, by reason.
      - record: spark_offset_sync:failing_queries
        expr: |
          count without (query, group) (
            max without (instance, pod, container, endpoint, node) (
              last_over_time(spark_offset_sync_query_problem{reason!~"job_failed|past_log_end|checkpoint_missing"}[2m])
              or last_over_time(spark_offset_sync_query_warning{reason="partitions_unknown"}[2m])
            )
          )
          or spark_offset_sync:failing_queries and on (job, namespace) spark_offset_sync:daemon_down

      # The cause is no label, since the alert would then end and begin again whenever the cause changed.
      - alert: SparkJobStalled
        expr: max without (reason) (spark_offset_sync:trouble{reason="stalled"})
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $it := printf "{job=%q,namespace=%q,query=%q,group=%q}" $labels.job $labels.namespace $labels.query $labels.group -}}
            Spark query {{ $labels.query }} is stalled
            {{- with print "spark_offset_sync_query_diagnosis" $it | query }} ({{ first . | label "cause" }}){{ end }}.
            {{- with print "time() - spark_offset_sync_last_batch_timestamp_seconds" $it | query }}
            Its last batch finished {{ first . | value | humanizeDuration }} ago.{{ end }}
            {{- with print "spark_offset_sync_time_to_loss_seconds" $it | query }}
            Kafka may delete its waiting records in {{ first . | value | humanizeDuration }}.{{ end }}
          runbook_url: docs/runbook.md#sparkjobstalled
          description: >-
            With not_running, the job has planned no batch for the records that wait, so start it. With in_batch,
            it is stuck in a batch or died in it, so look at the driver's log. With not_reading, its batches
            leave records unread, so restart it. The status page says what was expected of the job, and
            whether a damaged file keeps it from starting.

      - alert: SparkJobMayBeStalled
        expr: max without (reason) (spark_offset_sync:trouble{reason="may_be_stalled"} unless ignoring (reason) spark_offset_sync:trouble{reason="stalled"})
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spark query {{ $labels.query }} has stopped, or is between two runs"
          runbook_url: docs/runbook.md#sparkjobmaybestalled
          description: >-
            Records wait, and the job's history cannot tell a pause from a death. If it should be running, start
            it. If it is meant to pause now, give it a schedule. SparkJobStalled takes over once the wait has
            outlasted any such pause, or a loss is near.

      # Only a job with the listener can report this.
      - alert: SparkJobFailed
        expr: max without (reason) (spark_offset_sync:trouble{reason="job_failed"})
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
        expr: max without (reason) (spark_offset_sync:trouble{reason="open_transaction"})
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "An open transaction keeps Spark query {{ $labels.query }} from reading on"
          runbook_url: docs/runbook.md#sparkjobblockedbytransaction
          description: >-
            The job reads only committed records, and a producer has left a transaction open for longer than
            the job may wait. Restarting the job will not help. The status page names the partitions, and
            kafka-transactions.sh describe-producers names the producer.

      - alert: SparkJobLagGrowing
        expr: max without (reason) (spark_offset_sync:trouble{reason="lag_growing"})
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spark query {{ $labels.query }} is {{ $value | humanizeDuration }} behind, and falling further"
          runbook_url: docs/runbook.md#sparkjoblaggrowing
          description: >-
            The job finishes batches, but records arrive faster than it works them off. The status page says
            whether its batches point to maxOffsetsPerTrigger, to too few executors or to a hot key.

      - alert: SparkJobTooFarBehind
        expr: max without (reason) (spark_offset_sync:trouble{reason="max_lag_exceeded"})
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spark query {{ $labels.query }} is {{ $value | humanizeDuration }} behind, which is more than its max_lag"
          runbook_url: docs/runbook.md#sparkjobtoofarbehind
          description: >-
            The job's oldest unfinished record is older than max_lag allows. The status page shows whether the
            job is catching up, and what holds it back.

      - alert: SparkJobDataLossNear
        expr: max without (reason) (spark_offset_sync:trouble{reason="loss_near"})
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

      - alert: SparkJobDataLost
        expr: max without (reason) (spark_offset_sync:trouble{reason="records_lost"})
        for: 1m
        keep_firing_for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Spark query {{ $labels.query }} has lost about {{ $value | humanize }} records"
          runbook_url: docs/runbook.md#sparkjobdatalost
          description: >-
            If Kafka deleted them before the job finished them, raise the topics' retention to stop the loss.
            If the job skipped them, Kafka may still have them, and the status page says how to read them. The
            daemon's log has each range, under the reason records_lost or records_skipped.

      # A skip that is certain counts as a loss.
      - alert: SparkJobMayHaveSkipped
        expr: max without (reason) (spark_offset_sync:trouble{reason="records_skipped"} unless ignoring (reason) spark_offset_sync:trouble{reason="records_lost"})
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spark query {{ $labels.query }} may have skipped records"
          runbook_url: docs/runbook.md#sparkjobmayhaveskipped
          description: >-
            The job has started anew, further on than the daemon last saw it. It may have finished the records
            between while nobody watched. The status page gives the ranges, so look for them in the job's output.

      - alert: SparkJobWatermarkAhead
        expr: max without (reason) (spark_offset_sync:trouble{reason="watermark_ahead"})
        for: 2m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The watermark of Spark query {{ $labels.query }} lies in the future, so it drops its input as late"
          runbook_url: docs/runbook.md#sparkjobwatermarkahead
          description: >-
            A record that was dated ahead has moved the watermark, which never moves back. Filter such records
            out, and start the job on a new checkpoint. If its events are meant to lie in the future, set
            future_events = true for the query.

      - alert: SparkJobOffsetsPastLogEnd
        expr: max without (reason) (spark_offset_sync:trouble{reason="past_log_end"})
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

      - alert: SparkOffsetSyncNoCheckpoint
        expr: max without (reason) (spark_offset_sync:trouble{reason="checkpoint_missing"})
        for: 15m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No checkpoint was found for Spark query {{ $labels.query }}"
          runbook_url: docs/runbook.md#sparkoffsetsyncnocheckpoint
          description: >-
            The status page names the location. The job has not started yet, its checkpoint was moved or
            deleted, or a volume is not mounted. Restore a deleted checkpoint before the job starts, or Spark
            skips the records that wait.

      # One alert for each reason and team, however many queries an outage takes with it. Trouble that has come
      # back counts as going on until it has stayed away for five minutes.
      - alert: SparkOffsetSyncFailing
        expr: |
          spark_offset_sync:failing_queries
          or last_over_time(spark_offset_sync:failing_queries[3m]) and last_over_time(spark_offset_sync:failing_queries[5m] offset 5m)
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} of the queries cannot be watched properly: {{ $labels.reason }}"
          runbook_url: docs/runbook.md#sparkoffsetsyncfailing
          description: >-
            The monitoring is broken, and the jobs may be fine. Their figures and their groups may be out of
            date. The status page and the daemon's log give the cause and the next step, and
            spark-offset-sync check tests the stores and Kafka.

      # One alert for all of them, since a first scan of an old bucket can find hundreds.
      - alert: SparkOffsetSyncRetiredWithLag
        expr: count by (job, namespace) (spark_offset_sync:trouble{reason="retired_with_lag"})
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Records wait for {{ $value }} of the queries that had long been silent when they were found"
          runbook_url: docs/runbook.md#sparkoffsetsyncretiredwithlag
          description: >-
            Nobody is paged for these jobs. The status page lists them as retired. Start those that should be
            running. For the others, set retired = true or delete the checkpoint.

      - alert: SparkOffsetSyncLeftoverGroup
        expr: max without (reason) (spark_offset_sync:trouble{reason="leftover_group"})
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The group of the retired Spark query {{ $labels.query }} could not be deleted"
          runbook_url: docs/runbook.md#sparkoffsetsyncleftovergroup
          description: >-
            Its lag will grow in every lag monitor. The status page gives the command that deletes it. With the
            Delete ACL, the daemon does that by itself.

      - alert: SparkOffsetSyncScanCut
        expr: max without (instance, pod, container, endpoint, node) (spark_offset_sync_scan_cut_folders) > 0
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The scan of {{ $labels.checkpoint }} leaves out {{ $value }} folders that lie deeper than max_depth"
          runbook_url: docs/runbook.md#sparkoffsetsyncscancut
          description: >-
            Nobody watches a job whose checkpoint lies in one of them. Raise max_depth for the query
            {{ $labels.query }}, or add those folders to its exclude if they hold no checkpoint.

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

      - alert: SparkOffsetSyncReplicaDown
        expr: spark_offset_sync:replica_down
        for: 5m
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A replica of spark-offset-sync is down, and the others watch every job"
          runbook_url: docs/runbook.md#sparkoffsetsyncreplicadown
          description: >-
            Look at the last log lines of {{ $labels.instance }}; exit code 78 means a bad configuration, which
            the other replicas would not survive a restart with either.

      - alert: SparkOffsetSyncDown
        expr: spark_offset_sync:daemon_down or on () absent(spark_offset_sync_build_info)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "spark-offset-sync is down"
          runbook_url: docs/runbook.md#sparkoffsetsyncdown
          description: >-
            No offsets are committed, Burrow reports STOP, and no new trouble with a job is seen. The jobs are
            not affected. Look at the daemon's last log lines; exit code 78 means a bad configuration.
