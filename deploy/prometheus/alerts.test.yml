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
      - { expr: *firing, eval_time: 60m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncFailing", reason="store_unavailable"}', value: 1 }] }

  - name: a volume that is not mounted is one alert, after the time that a job may take to start
    interval: 1m
    input_series:
      - *daemon
      - { series: 'spark_offset_sync_query_problem{job="sync", query="q", reason="checkpoint_missing"}', values: 1+0x60 }
      - { series: 'spark_offset_sync_query_problem{job="sync", query="r", reason="checkpoint_missing"}', values: 1+0x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - { expr: *firing, eval_time: 15m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncNoCheckpoint"}', value: 1 }] }

  - name: a daemon that stops answering is one alert, and other targets of its job are none
    interval: 1m
    input_series:
      - { series: 'spark_offset_sync_build_info{job="pods", instance="a"}', values: 1+0x9 stale }
      - { series: 'up{job="pods", instance="a"}', values: 1+0x9 0+0x20 }
      - { series: 'up{job="pods", instance="other"}', values: 0+0x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - { expr: *firing, eval_time: 30m, exp_samples: [{ labels: '{alertname="SparkOffsetSyncDown", instance="a"}', value: 1 }] }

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
