use std::sync::Arc;

use tokio::time::Instant;

use super::*;
use crate::config::{Flags, load_with};
use crate::listener::Unwatched;
use crate::store::Location;

const CLUSTERS: &str = "[clusters.eu]\nbootstrap_server = '127.0.0.1:1'\n[clusters.us]\nbootstrap_server = '127.0.0.1:2'\n";
const LAKE: &str = "[queries.lake]\ncheckpoint = '/lake/*/**'\ncluster = 'eu'\n";

/// As if these folders of `/lake` were checkpoints.
fn scans(text: &str, arguments: &[&str], folders: &[&str]) -> Vec<Scan> {
    let flags = Flags {
        checkpoints: arguments.iter().map(|it| it.to_string()).collect(),
        ..Flags::default()
    };
    let queries = load_with(&flags, &format!("{CLUSTERS}{text}"), &[]).unwrap().queries;
    let scans = queries.into_iter().map(|query| {
        let locations = folders.iter().map(|it| Location::parse(&format!("/lake/{it}")).unwrap());
        let matches = locations.filter_map(|location| query.match_path(&location));
        let found = matches.flat_map(|it| Found::all(&query, &it, None, &Arc::default())).collect();
        Scan { found, ..Scan::before_looking(query.clone(), None) }
    });
    scans.collect()
}

fn plan(text: &str, folders: &[&str]) -> Plan {
    Plan::of(&scans(text, &[], folders), |_| true)
}

fn tasks(desired: &Desired) -> Vec<String> {
    desired
        .tasks
        .values()
        .map(|it| format!("{} > {} on {}", it.origin, it.group(), it.identity.cluster))
        .collect()
}

#[test]
fn releases_share_a_group_only_under_a_template_that_says_so() {
    let folders = ["a/job/v1", "a/job/v2"];
    assert_eq!(
        tasks(&plan(LAKE, &folders).settled),
        ["/lake/a/job/v1 > spark-a.job.v1 on eu", "/lake/a/job/v2 > spark-a.job.v2 on eu"]
    );
    let claims = plan(&format!("{LAKE}group = 'spark-{{job}}'"), &folders).claims;
    let [v1, v2] = &claims[&("spark-a.job".into(), vec!["eu".into()])][..] else {
        panic!("{claims:?}")
    };
    assert!(v1.is_release_of_same_job(v2));
}

#[test]
fn a_pipelines_older_generation_is_retired_under_any_template_and_a_shard_is_not() {
    let flow = "etl/_checkpoints/c/d/t/f";
    let plan =
        plan(LAKE, &[&format!("{flow}/10"), &format!("{flow}/9"), "x/shards/0", "x/shards/1"]);
    assert_eq!(plan.settled.tasks.len(), 3);
    let retired: Vec<_> =
        plan.settled.bystanders.into_iter().map(|(it, why)| (it.checkpoint, why)).collect();
    let superseded = Bystander::Resting(Standing::Superseded(format!("/lake/{flow}/10").into()));
    assert_eq!(retired, [(format!("/lake/{flow}/9"), superseded)]);
}

#[test]
fn a_table_under_a_glob_is_an_exception_to_it_and_gets_a_notice_with_its_override() {
    let plan = plan(
        &format!(
            "{LAKE}[queries.one]\ncheckpoint = '/lake/a/x'\ncluster = 'us'\nstall_after = '2h'"
        ),
        &["a/x", "a/y"],
    );
    assert_eq!(
        tasks(&plan.settled),
        ["/lake/a/y > spark-a.y on eu", "/lake/a/x > spark-one on us"]
    );
    let [notice] = &plan.notices[..] else { panic!("{:?}", plan.notices) };
    let line = notice.next.split_once("[overrides]: ").unwrap().1;
    let followed = self::plan(&format!("{LAKE}[overrides]\n{line}"), &["a/x"]);
    assert_eq!(
        (tasks(&followed.settled), followed.notices),
        (vec!["/lake/a/x > spark-a.x on us".into()], vec![])
    );
    assert_eq!(
        followed.settled.tasks.values().next().unwrap().rules.stall_after.unwrap().as_secs(),
        7200
    );
}

#[test]
fn a_narrower_glob_syncs_a_job_twice_and_gets_a_notice() {
    let plan = plan(
        &format!("{LAKE}[queries.narrow]\ncheckpoint = '/lake/a/*'\ncluster = 'eu'"),
        &["a/x", "a/y"],
    );
    assert_eq!((plan.settled.tasks.len(), plan.notices.len()), (4, 1));
    assert!(
        plan.notices[0].what.contains("synced twice") && plan.notices[0].next.contains("/lake/a/*")
    );
}

#[test]
fn a_path_or_glob_on_the_command_line_gets_what_the_daemon_would_give_it() {
    let text = format!(
        "{LAKE}group = 'g-{{1}}-{{job}}'\n[overrides.o]\ncheckpoint = '/lake/b'\ncluster = 'us'"
    );
    for argument in ["/lake/b/job/v2", "/lake/b/*/v2"] {
        let plan = Plan::of(&scans(&text, &[argument], &["a/x", "b/job/v2"]), |_| true);
        assert_eq!(tasks(&plan.settled), ["/lake/b/job/v2 > g-b-b.job on us"]);
    }
}

#[test]
fn a_reported_query_stays_in_the_template_and_takes_no_live_querys_group() {
    let scans = scans(LAKE, &[], &["a"]);
    let mut desired = Plan::of(&scans, |_| true).settled;
    desired.release_ids.insert("6".into());
    let reported = [
        ("1", "a", true),
        ("2", "b", false),
        ("3", "b", true),
        ("4", "b", true),
        ("5", "../{x}:", true),
        ("6", "old", true),
    ];
    let start = Instant::now();
    let reported = reported.iter().zip(0..).map(|(&(id, name, is_live), second)| Unwatched {
        query_id: id.into(),
        name: name.into(),
        is_live,
        first_heard: start + std::time::Duration::from_secs(second),
    });
    desired.add_reported(reported.collect(), &scans[0].query.rules);
    assert_eq!(
        tasks(&desired),
        [
            "listener:5 > spark-..__x__ on eu",
            "/lake/a > spark-a on eu",
            "listener:3 > spark-b on eu"
        ]
    );
    assert_eq!(desired.bystanders.len(), 2);
}
