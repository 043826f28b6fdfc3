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
        let found = matches.flat_map(|it| Found::all(&query, &it, &[])).collect();
        let mut scan = Scan::before_looking(query.clone(), None);
        scan.found = found;
        scan
    });
    scans.collect()
}

fn plan(text: &str, folders: &[&str]) -> Plan {
    plan_of(&scans(text, &[], folders))
}

fn plan_of(scans: &[Scan]) -> Plan {
    Plan::of(scans, &mut Strays::default(), |_| Owner::Us)
}

fn tasks(desired: &Desired) -> Vec<String> {
    desired
        .tasks
        .values()
        .filter(|it| it.role.duty == Duty::Feed)
        .map(|it| format!("{} > {} on {}", it.origin, it.group(), it.identity.cluster))
        .collect()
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
        tasks(&plan.desired),
        ["/lake/a/y > spark-a.y on eu", "/lake/a/x > spark-one on us"]
    );
    let [notice] = &plan.notices[..] else { panic!("{:?}", plan.notices) };
    let line = notice.next.split_once("[overrides]: ").unwrap().1;
    let followed = self::plan(&format!("{LAKE}[overrides]\n{line}"), &["a/x"]);
    assert_eq!(
        (tasks(&followed.desired), followed.notices),
        (vec!["/lake/a/x > spark-a.x on us".into()], vec![])
    );
    assert_eq!(
        followed.desired.tasks.values().next().unwrap().rules.stall_after.unwrap().as_secs(),
        7200
    );
}

#[test]
fn a_narrower_glob_syncs_a_job_twice_and_gets_a_notice() {
    let plan = plan(
        &format!("{LAKE}[queries.narrow]\ncheckpoint = '/lake/a/*'\ncluster = 'eu'"),
        &["a/x", "a/y"],
    );
    assert_eq!((plan.desired.tasks.len(), plan.notices.len()), (4, 1));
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
        let plan = plan_of(&scans(&text, &[argument], &["a/x", "b/job/v2"]));
        assert_eq!(tasks(&plan.desired), ["/lake/b/job/v2 > g-b-b.job on us"]);
    }
}

#[test]
fn a_reported_query_stays_in_the_template_and_takes_no_live_querys_group() {
    let scans = scans(LAKE, &[], &["a"]);
    let mut desired = plan_of(&scans).desired;
    let reported = [
        ("1", "a", true),
        ("2", "b", false),
        ("3", "b", true),
        ("4", "b", true),
        ("5", "../{x}:", true),
    ];
    let start = Instant::now();
    let reported = reported.iter().zip(0..).map(|(&(id, name, is_live), second)| Unwatched {
        query_id: id.into(),
        name: name.into(),
        is_live,
        first_heard: start + std::time::Duration::from_secs(second),
    });
    desired.add_reported(reported.collect(), &scans[0].query.rules, None);
    assert_eq!(
        tasks(&desired),
        [
            "listener:5 > spark-..__x__ on eu",
            "/lake/a > spark-a on eu",
            "listener:3 > spark-b on eu"
        ]
    );
    assert_eq!(desired.tasks.values().filter(|it| it.role.trouble.is_some()).count(), 2);
}
