# Run with: promtool test rules alerts.test.yml
#
# Each test lists every alert that is active, so it also shows that the others stay silent.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy hourly job never has an alert, not even a pending one
    interval: 5m
    input_series:
      - &daemon
        series: spark_offset_sync_build_info{job="sync", instance="a"}
        values: 1+0x100
      - series: spark_offset_sync_query_state{job="sync", instance="a", query="q", state="running"}
        values: 1+0x48
      - series: spark_offset_sync_stall_after_seconds{job="sync", instance="a", query="q"}
        values: 7200+0x48
      - series: spark_offset_sync_lag_seconds{job="sync", instance="a", query="q"}
        values: 600+300x11 600+300x11 600+300x11 600+300x11
      - series: spark_offset_sync_lag_records{job="sync", instance="a", query="q"}
        values: 6000+3000x11 6000+3000x11 6000+3000x11 6000+3000x11
      # Traffic is rising, and retention takes nearly all of the finished records at one go.
      - series: spark_offset_sync_arriving_records_per_second{job="sync", instance="a", query="q"}
        values: 11+0x48
      - series: spark_offset_sync_finished_records_per_second{job="sync", instance="a", query="q"}
        values: 10+0x48
      - series: spark_offset_sync_retention_margin_records{job="sync", instance="a", query="q"}
        values: 900000+0x17 100+0x5 36000+0x23
      - series: spark_offset_sync_retention_margin_seconds{job="sync", instance="a", query="q"}
        values: 85800-300x11 85800-300x11 85800-300x11 85800-300x11
      - series: spark_offset_sync_lost_records{job="sync", instance="a", query="q"}
        values: 0+0x48
    promql_expr_test:
      - { expr: "count_over_time(ALERTS[4h])", eval_time: 235m, exp_samples: [] }

  - name: a stall fires after two minutes, and carries on when the query moves to another replica
    interval: 1m
    input_series:
      - *daemon
      - series: spark_offset_sync_query_state{job="sync", instance="a", query="q", state="stalled"}
        values: _x10 1+0x4 stale
      - series: spark_offset_sync_query_state{job="sync", instance="b", query="q", state="stalled"}
        values: _x14 1+0x10
    promql_expr_test:
      - expr: &firing sum by (alertname, query, reason, instance) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: []
      - { expr: *firing, eval_time: 12m, exp_samples: &stalled [{ labels: '{alertname="SparkJobStalled", query="q"}', value: 1 }] }
      - { expr: *firing, eval_time: 14m, exp_samples: *stalled }
      - { expr: *firing, eval_time: 15m, exp_samples: *stalled }

  - name: the page gives the cause, the time since the last batch and the time to loss, as far as they are known
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_state{query="a \"b\"", group="g", state="stalled"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_stall_is_tentative{query="a \"b\"", group="g"}', values: 0+0x60 }
      - { series: 'spark_offset_sync_query_diagnosis{query="a \"b\"", group="g", cause="in_batch"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_last_batch_timestamp_seconds{query="a \"b\"", group="g"}', values: 600+0x60 }
      - { series: 'spark_offset_sync_time_to_loss_seconds{query="a \"b\"", group="g"}', values: 7200+0x60 }
      - { series: 'spark_offset_sync_query_state{query="bare", state="stalled"}', values: 1+0x60 }
    alert_rule_test:
      - alertname: SparkJobStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: { query: 'a "b"', group: g, severity: critical }
            exp_annotations:
              summary: Spark query a "b" is stalled (in_batch). Its last batch finished 20m 0s ago. Kafka may delete its waiting records in 2h 0m 0s.
              runbook_url: &runbook docs/runbook.md#sparkjobstalled
              description: &description >-
                With not_running, the job has planned no batch for the records that wait, so start it. With in_batch,
                it is stuck in a batch or died in it, so look at the driver's log. With not_reading, its batches
                leave records unread, so restart it. The status page says what was expected of the job, and
                whether a damaged file keeps it from starting.
          - exp_labels: { query: bare, severity: critical }
            exp_annotations: { summary: Spark query bare is stalled., runbook_url: *runbook, description: *description }

  - name: a tentative stall is a warning, and the page takes over without a gap once it is firm
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_state{query="q", state="stalled"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_stall_is_tentative{query="q"}', values: 1+0x19 0+0x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 21m, exp_samples: [{ labels: '{alertname="SparkJobMayBeStalled", query="q"}', value: 1 }] }
      - { expr: 'count(ALERTS{alertstate="firing", severity="critical"})', eval_time: 22m, exp_samples: [{ labels: "{}", value: 1 }] }
      - { expr: *firing, eval_time: 26m, exp_samples: *stalled }

  - name: a page outlasts a daemon that is down, starts slowly and then finds the brokers down, and ends with the stall
    interval: 1m
    input_series:
      - { series: 'up{job="sync", instance="a"}', values: 1+0x9 0+0x29 1+0x60 }
      - { series: 'spark_offset_sync_build_info{job="sync", instance="a"}', values: 1+0x9 stale _x29 1+0x60 }
      - { series: 'spark_offset_sync_query_state{job="sync", instance="a", query="q", state="stalled"}', values: 1+0x9 stale }
      - { series: 'spark_offset_sync_query_state{job="sync", instance="a", query="q", state="waiting"}', values: _x42 1 1 stale }
      - { series: 'spark_offset_sync_query_state{job="sync", instance="a", query="q", state="failing"}', values: _x44 1+0x25 stale }
      - { series: 'spark_offset_sync_query_state{job="sync", instance="a", query="q", state="running"}', values: _x70 1+0x30 }
      - { series: 'spark_offset_sync_lag_records{job="sync", instance="a", query="q"}', values: 9+0x9 stale _x59 9+0x30 }
    promql_expr_test:
      - { expr: &pages 'sum by (alertname, query) (ALERTS{alertstate="firing", alertname=~"SparkJob.*"})', eval_time: 39m, exp_samples: *stalled }
      - { expr: *pages, eval_time: 69m, exp_samples: *stalled }
      - { expr: *pages, eval_time: 76m, exp_samples: [] }

  - name: a page outlasts a glob that cannot be scanned, and ends when its job is removed
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_state{job="sync", query="q", group="g", state="stalled"}', values: 1+0x9 stale }
      - { series: 'spark_offset_sync_query_problem{job="sync", query="lake", reason="store_unavailable"}', values: _x10 1+0x29 stale }
    promql_expr_test:
      - { expr: *pages, eval_time: 39m, exp_samples: *stalled }
      - { expr: *pages, eval_time: 46m, exp_samples: [] }

  - name: a store that fails now and then neither hides a job's trouble nor prolongs it
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_max_lag_seconds{query="q"}', values: 60+0x30 }
      - { series: 'spark_offset_sync_lag_seconds{query="q"}', values: &lag 99 99 stale 99 99 stale 99 99 stale 1 1 stale 1 1 stale 1 1 stale }
      - { series: 'spark_offset_sync_lag_records{query="q"}', values: *lag }
      - { series: 'spark_offset_sync_query_state{query="q", state="failing"}', values: _ _ 1 stale _ 1 stale _ 1 stale _ 1 stale _ 1 stale _ 1 }
    promql_expr_test:
      - { expr: *pages, eval_time: 5m, exp_samples: [{ labels: '{alertname="SparkJobTooFarBehind", query="q"}', value: 1 }] }
      - { expr: *pages, eval_time: 15m, exp_samples: [] }

  - name: a job that reports its own failure fires at once, and the sync is not blamed
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_problem{query="q", reason="job_failed"}', values: 1+0x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 0m, exp_samples: &failed [{ labels: '{alertname="SparkJobFailed", query="q"}', value: 1 }] }
      - { expr: *firing, eval_time: 20m, exp_samples: *failed }

  - name: lag fires for a job that falls behind, not for one that is catching up
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_state{query="slow", state="running"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_stall_after_seconds{query="slow"}', values: 300+0x60 }
      - { series: 'spark_offset_sync_lag_seconds{query="slow"}', values: 10+30x60 }
      - { series: 'spark_offset_sync_arriving_records_per_second{query="slow"}', values: 100+0x60 }
      - { series: 'spark_offset_sync_finished_records_per_second{query="slow"}', values: 50+0x60 }
      - { series: 'spark_offset_sync_query_state{query="backlog", state="running"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_stall_after_seconds{query="backlog"}', values: 300+0x60 }
      - { series: 'spark_offset_sync_lag_seconds{query="backlog"}', values: 7200-60x60 }
      - { series: 'spark_offset_sync_arriving_records_per_second{query="backlog"}', values: 100+0x60 }
      - { series: 'spark_offset_sync_finished_records_per_second{query="backlog"}', values: 200+0x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 24m, exp_samples: [] }
      - { expr: *firing, eval_time: 25m, exp_samples: [{ labels: '{alertname="SparkJobLagGrowing", query="slow"}', value: 1 }] }

  - name: loss is near when the daemon says so, whatever a quiet partition's margin
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_time_to_loss_seconds{query="near"}', values: 3600-60x60 }
      - { series: 'spark_offset_sync_query_warning{query="near", reason="loss_near"}', values: _x46 1+0x14 }
      - { series: 'spark_offset_sync_time_to_loss_seconds{query="far"}', values: 604800-60x60 }
      - { series: 'spark_offset_sync_stall_after_seconds{query="far"}', values: 300+0x60 }
      - { series: 'spark_offset_sync_lag_seconds{query="far"}', values: 0+60x60 }
      - { series: 'spark_offset_sync_lag_records{query="far"}', values: 0+100x60 }
      - { series: 'spark_offset_sync_retention_margin_records{query="far"}', values: 900+0x10 3+0x50 }
    promql_expr_test:
      - { expr: *firing, eval_time: 50m, exp_samples: [] }
      - { expr: *firing, eval_time: 51m, exp_samples: [{ labels: '{alertname="SparkJobDataLossNear", query="near"}', value: 1 }] }

  - name: a loss that the job skipped between two scrapes still fires
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_lost_records{query="q"}', values: 0+0x40 }
      - { series: 'spark_offset_sync_lost_records_total{query="q"}', values: 0+0x9 70+0x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{alertname="SparkJobDataLost", query="q"}', value: 1 }] }
      - { expr: *firing, eval_time: 30m, exp_samples: [] }

  - name: a loss that was open at the daemon's start, and over before the first scrape, still fires
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_lost_records{query="q"}', values: _x10 0+0x30 }
      - { series: 'spark_offset_sync_lost_records_total{query="q"}', values: _x10 70+0x30 }
      - { series: 'spark_offset_sync_last_loss_timestamp_seconds{query="q"}', values: _x10 590+0x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 12m, exp_samples: [{ labels: '{alertname="SparkJobDataLost", query="q"}', value: 1 }] }
      - { expr: *firing, eval_time: 30m, exp_samples: [] }

  - name: a skip is a loss for as long as it is reported, and one that is not certain is a warning
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_warning{query="sure", reason="records_skipped"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_skipped_records{query="sure"}', values: 30+0x60 }
      - { series: 'spark_offset_sync_lost_records_total{query="sure"}', values: 30+0x19 0+0x40 }
      - { series: 'spark_offset_sync_query_warning{query="unsure", reason="records_skipped"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_lost_records_total{query="unsure"}', values: 0+0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: &skips
          - { labels: '{alertname="SparkJobDataLost", query="sure"}', value: 1 }
          - { labels: '{alertname="SparkJobMayHaveSkipped", query="unsure"}', value: 1 }
      - { expr: *firing, eval_time: 60m, exp_samples: *skips }

  - name: every alert about a job bears its team, and outlasts a rollout
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_state{pod="a", team="x", state="stalled"}', values: &old 1+0x20 stale }
      - { series: 'spark_offset_sync_query_state{pod="b", team="x", state="stalled"}', values: _x24 1+0x20 }
      - { series: 'spark_offset_sync_query_state{pod="a", team="x", state="running"}', values: *old }
      - { series: 'spark_offset_sync_query_problem{pod="a", team="x", reason="job_failed"}', values: *old }
      - { series: 'spark_offset_sync_query_warning{pod="a", team="x", reason="open_transaction"}', values: *old }
      - { series: 'spark_offset_sync_query_warning{pod="a", team="x", reason="loss_near"}', values: *old }
      - { series: 'spark_offset_sync_query_warning{pod="a", team="x", reason="past_log_end"}', values: *old }
      - { series: 'spark_offset_sync_time_to_loss_seconds{pod="a", team="x"}', values: *old }
      - { series: 'spark_offset_sync_lost_records{pod="a", team="x"}', values: *old }
      - { series: 'spark_offset_sync_max_lag_seconds{pod="a", team="x"}', values: *old }
      - { series: 'spark_offset_sync_stall_after_seconds{pod="a", team="x"}', values: *old }
      - { series: 'spark_offset_sync_finished_records_per_second{pod="a", team="x"}', values: *old }
      - { series: 'spark_offset_sync_arriving_records_per_second{pod="a", team="x"}', values: 9+0x20 stale }
      - { series: 'spark_offset_sync_lag_seconds{pod="a", team="x"}', values: 9+0x20 stale }
    promql_expr_test:
      - { expr: &by_team 'count by (team, pod) (ALERTS{alertstate="firing"})', eval_time: 20m, exp_samples: &all [{ labels: '{team="x"}', value: 8 }] }
      - { expr: *by_team, eval_time: 24m, exp_samples: *all }
      - { expr: *by_team, eval_time: 30m, exp_samples: [{ labels: '{team="x"}', value: 1 }] }

  - name: a refused reload fires
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_reload_refused{job="sync", instance="a"}', values: 0+0x9 1+0x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m, exp_samples: [] }
      - { expr: *firing, eval_time: 11m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncReloadRefused"}', value: 1 }] }

  - name: lost records and offsets past the log end name their query
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_lost_records{query="late"}', values: 0+0x3 7+0x10 }
      - { series: 'spark_offset_sync_query_problem{query="astray", reason="past_log_end"}', values: 1+0x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="SparkJobDataLost", query="late"}', value: 1 }
          - { labels: '{alertname="SparkJobOffsetsPastLogEnd", query="astray"}', value: 1 }

  - name: a store outage is one alert for all queries and replicas
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_problem{job="sync", instance="a", query="q", reason="store_unavailable"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_query_problem{job="sync", instance="a", query="r", reason="store_unavailable"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_query_problem{job="sync", instance="b", query="s", reason="store_unavailable"}', values: 1+0x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - { expr: *firing, eval_time: 5m, exp_samples: &failing [{ labels: '{alertname="SparkOffsetSyncFailing", reason="store_unavailable"}', value: 1 }] }
      - { expr: *firing, eval_time: 60m, exp_samples: *failing }

  - name: each team hears that its jobs are not watched, also for a late reading and for unknown partitions
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_problem{query="q", group="q", team="x", reason="reading_overdue"}', values: 1+0x9 }
      - { series: 'spark_offset_sync_query_problem{query="r", group="r", team="x", reason="reading_overdue"}', values: 1+0x9 }
      - { series: 'spark_offset_sync_query_warning{query="s", group="s", team="y", reason="partitions_unknown"}', values: 1+0x9 }
      - { series: 'spark_offset_sync_query_warning{query="t", group="t", team="z", reason="partitions_added"}', values: 1+0x9 }
    promql_expr_test:
      - expr: count by (alertname, team, reason) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="SparkOffsetSyncFailing", team="x", reason="reading_overdue"}', value: 1 }
          - { labels: '{alertname="SparkOffsetSyncFailing", team="y", reason="partitions_unknown"}', value: 1 }

  - name: trouble that comes and goes fires without a break, and ends ten minutes after its last time
    interval: 50s
    input_series:
      - *daemon
      - series: spark_offset_sync_query_problem{query="q", reason="store_unavailable"}
        values: 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale 1 stale
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: *failing }
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[1h]) < bool 16', eval_time: 20m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncFailing", alertstate="firing", reason="store_unavailable", severity="warning"}', value: 0 }] }
      - { expr: *firing, eval_time: 31m, exp_samples: [] }

  - name: trouble for one minute in five fires, and a single short outage does not
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_problem{query="q", reason="store_unavailable"}', values: 1 stale _x3 1 stale _x3 1 stale _x3 1 stale }
      - { series: 'spark_offset_sync_query_problem{query="r", reason="kafka_unavailable"}', values: 1 1 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 8m, exp_samples: [] }
      - { expr: *firing, eval_time: 10m, exp_samples: *failing }

  - name: a missing checkpoint names its job and team, after the time that a job may take to start
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_problem{job="sync", query="q", team="x", reason="checkpoint_missing"}', values: 1+0x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - expr: count by (alertname, query, team) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="SparkOffsetSyncNoCheckpoint", query="q", team="x"}', value: 1 }]

  - name: the lesser warnings have an alert each, and all long silent jobs share one
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_warning{query="a", reason="watermark_ahead"}', values: 1+0x9 }
      - { series: 'spark_offset_sync_query_warning{query="b", reason="leftover_group"}', values: 1+0x9 }
      - { series: 'spark_offset_sync_query_warning{query="c", team="x", reason="retired_with_lag"}', values: 1+0x9 }
      - { series: 'spark_offset_sync_query_warning{query="d", team="y", reason="retired_with_lag"}', values: 1+0x9 }
      - { series: 'spark_offset_sync_scan_cut_folders{query="deep", checkpoint="/lake/**"}', values: 3+0x9 }
      - { series: 'spark_offset_sync_scan_cut_folders{query="flat", checkpoint="/jobs/**"}', values: 0+0x9 }
    promql_expr_test:
      - expr: sum by (alertname, query) (ALERTS{alertstate="firing", severity="warning"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="SparkJobWatermarkAhead", query="a"}', value: 1 }
          - { labels: '{alertname="SparkOffsetSyncLeftoverGroup", query="b"}', value: 1 }
          - { labels: '{alertname="SparkOffsetSyncRetiredWithLag"}', value: 1 }
          - { labels: '{alertname="SparkOffsetSyncScanCut", query="deep"}', value: 1 }

  - name: a daemon that stops answering is one alert, and other targets of its job are none
    interval: 1m
    input_series:
      - { series: 'spark_offset_sync_build_info{job="pods", instance="a"}', values: 1+0x9 stale }
      - { series: 'up{job="pods", instance="a"}', values: 1+0x9 0+0x20 }
      - { series: 'up{job="pods", instance="other"}', values: 0+0x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - { expr: *firing, eval_time: 30m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncDown", instance="a"}', value: 1 }] }

  - name: a daemon that has not answered for over a day is still down
    interval: 4m
    input_series:
      - { series: 'spark_offset_sync_build_info{job="sync", instance="a"}', values: 1 1 stale }
      - { series: 'up{job="sync", instance="a"}', values: 1 1 0+0x380 }
      - { series: 'spark_offset_sync_build_info{job="sync", instance="b"}', values: 1+0x380 }
    promql_expr_test:
      - { expr: *firing, eval_time: 25h, exp_samples: [{ labels: '{alertname="SparkOffsetSyncDown", instance="a"}', value: 1 }] }

  - name: one replica of two is a warning while the other has every job, and a page once it has not
    interval: 1m
    input_series:
      - { series: 'up{job="sync", instance="a"}', values: 1+0x9 0+0x40 }
      - { series: 'spark_offset_sync_build_info{job="sync", instance="a"}', values: 1+0x9 stale }
      - { series: 'spark_offset_sync_replica_share{job="sync", instance="a"}', values: 0.5+0x9 stale }
      - { series: 'spark_offset_sync_build_info{job="sync", instance="b"}', values: 1+0x50 }
      - { series: 'spark_offset_sync_replica_share{job="sync", instance="b"}', values: 0.5+0x10 1+0x18 0+0x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 29m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncReplicaDown", instance="a"}', value: 1 }] }
      - { expr: *firing, eval_time: 36m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncDown", instance="a"}', value: 1 }] }

  - name: a daemon that is no longer a target is down too
    interval: 1m
    input_series:
      - { series: 'spark_offset_sync_build_info{job="sync", instance="a"}', values: 1+0x9 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncDown"}', value: 1 }] }

  - name: a release whose new pod never starts is down, though another daemon is scraped
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_build_info{job="sync", namespace="etl", instance="old"}', values: 1+0x9 stale }
      - { series: 'spark_offset_sync_build_info{job="sync", namespace="web", instance="old"}', values: 1+0x9 stale }
      - { series: 'spark_offset_sync_build_info{job="sync", namespace="web", instance="new"}', values: _x11 1+0x20 }
    promql_expr_test:
      - { expr: 'count by (alertname, namespace) (ALERTS{alertstate="firing"})', eval_time: 15m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncDown", namespace="etl"}', value: 1 }] }
