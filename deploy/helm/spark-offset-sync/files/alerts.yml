# Prometheus alerts for spark-offset-sync. docs/status.md explains the metrics.
#
# Each rule drops `instance` first, so an alert carries on when its query moves to another replica.
groups:
  - name: spark-offset-sync
    rules:
      - alert: SparkJobStalled
        expr: max by (job, query, group, kafka_cluster) (spark_offset_sync_query_state{state="stalled"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Spark query {{ $labels.query }} has stopped finishing batches"
          description: >-
            Records have waited for longer than stall_after, and no batch has finished.
            If the status page shows a planned batch, the job is stuck or died in it: look at the
            driver's log and the Spark UI. If it shows none, the job is not running.
            If batches this slow are normal, raise stall_after for the query.

      # Only a job with the listener can report this.
      - alert: SparkJobFailed
        expr: max by (job, query, group, kafka_cluster) (spark_offset_sync_query_problem{reason="job_failed"})
        labels:
          severity: critical
        annotations:
          summary: "Spark query {{ $labels.query }} has ended with an error"
          description: >-
            The status page shows the first line of the error, and the driver's log has the rest.
            Restart the job once the cause is gone. It resumes from its checkpoint.

      # The rates are taken between the ends of batches, so the sawtooth of an hourly job is no growth.
      - alert: SparkJobLagGrowing
        expr: |
          (
            max by (job, query, group, kafka_cluster) (spark_offset_sync_lag_seconds)
            > max by (job, query, group, kafka_cluster) (spark_offset_sync_stall_after_seconds)
          )
          and (
            avg by (job, query, group, kafka_cluster) (avg_over_time(spark_offset_sync_arriving_records_per_second[30m]))
            > 1.02 * avg by (job, query, group, kafka_cluster) (avg_over_time(spark_offset_sync_finished_records_per_second[30m]))
          )
          and max by (job, query, group, kafka_cluster) (spark_offset_sync_query_state{state="running"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Spark query {{ $labels.query }} is {{ $value | humanizeDuration }} behind, and falling further"
          description: >-
            The job finishes batches, but records arrive faster than it works them off.
            Raise maxOffsetsPerTrigger if it is set, or give the job more executors.
            If one partition holds most of the lag, look for a hot key.

      # By time, three quarters of retention.ms are used up. By size, or where retention.ms cannot be
      # read, the job is in the oldest quarter of the log and the log's start is gaining on it.
      - alert: SparkJobDataLossNear
        expr: |
          (
            3 * min by (job, query, group, kafka_cluster) (spark_offset_sync_retention_margin_seconds)
            < max by (job, query, group, kafka_cluster) (spark_offset_sync_lag_seconds)
          )
          or (
            3 * min by (job, query, group, kafka_cluster) (spark_offset_sync_retention_margin_records)
            < max by (job, query, group, kafka_cluster) (spark_offset_sync_lag_records)
            and min by (job, query, group, kafka_cluster) (predict_linear(spark_offset_sync_retention_margin_records[1h], 4 * 3600)) < 0
            and max by (job, query, group, kafka_cluster) (spark_offset_sync_lag_seconds)
            > max by (job, query, group, kafka_cluster) (spark_offset_sync_stall_after_seconds)
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Kafka will soon delete records that Spark query {{ $labels.query }} has not finished"
          description: >-
            Raise retention.ms and retention.bytes on the job's topics now, which buys time.
            Then restart the job or speed it up. The status page shows each partition's margin.

      - alert: SparkJobDataLost
        expr: max by (job, query, group, kafka_cluster) (spark_offset_sync_lost_records) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Kafka has deleted {{ $value }} records that Spark query {{ $labels.query }} had not finished"
          description: >-
            Raise the topics' retention to stop the loss. With failOnDataLoss=true the job fails
            at this offset, and with false it skips the gap. Note the missing ranges first:
            spark-offset-sync lag --partitions shows them, from FINISHED to EARLIEST.

      - alert: SparkJobOffsetsPastLogEnd
        expr: |
          max by (job, query, group, kafka_cluster) (
            spark_offset_sync_query_problem{reason="past_log_end"}
            or spark_offset_sync_query_warning{reason="past_log_end"}
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spark query {{ $labels.query }} has offsets past the end of the log"
          description: >-
            Either the daemon is set to another cluster than the job reads, or the topic was
            recreated or truncated. Compare the job's kafka.bootstrap.servers with the daemon's.
            Until that is put right, no monitor can tell this job's lag.

      # One alert for all queries, since a volume that is not mounted hides every checkpoint.
      - alert: SparkOffsetSyncNoCheckpoint
        expr: count by (job) (spark_offset_sync_query_problem{reason="checkpoint_missing"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "No checkpoint was found for {{ $value }} of the queries"
          description: >-
            The status page names the locations. The job has not started yet, its checkpoint was
            moved or deleted, or a volume is not mounted. If the job is gone for good, remove its query.

      # One alert for each reason, however many queries an outage takes with it.
      - alert: SparkOffsetSyncFailing
        expr: count by (job, reason) (spark_offset_sync_query_problem{reason!~"checkpoint_missing|past_log_end|job_failed"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Syncing fails for {{ $value }} of the queries: {{ $labels.reason }}"
          description: >-
            The monitoring is broken, and the jobs may be fine. Lag monitors show old offsets for
            these groups. The status page and the daemon's log give the cause and the next step,
            and spark-offset-sync check tests the stores and Kafka.

      # A target that used to be the daemon does not answer, or there is no daemon at all.
      - alert: SparkOffsetSyncDown
        expr: |
          (up == 0 and on (job, instance) last_over_time(spark_offset_sync_build_info[1d]))
          or on () absent(spark_offset_sync_build_info)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "spark-offset-sync is down"
          description: >-
            Unless another replica has taken over, no offsets are committed, Burrow reports STOP,
            and the other alerts of this group are blind. The jobs are not affected.
            Look at the daemon's last log lines; exit code 78 means a bad configuration.
