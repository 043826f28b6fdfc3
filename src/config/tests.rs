use std::path::Path;
use std::time::Duration;

use super::*;
use crate::store::{Bounds, Location};

const CLUSTER: &str = "[clusters.main]\nbootstrap_server = '127.0.0.1:1'\n";

pub fn load_with(flags: &Flags, text: &str, variables: &[(&str, &str)]) -> Result<Config, Problem> {
    let variables = variables
        .iter()
        .map(|(name, value)| (format!("SPARK_OFFSET_SYNC__{name}"), (*value).into()));
    let file = File::parse(Some(Path::new("sync.toml")), text, variables.collect())?;
    Config::resolve(flags, file, false)?.unless_empty()
}

/// With one cluster.
fn from_text(text: &str) -> Config {
    load_with(&Flags::default(), &format!("{CLUSTER}{text}"), &[]).unwrap()
}

fn at(text: &str) -> Location {
    Location::parse(text).unwrap()
}

fn error(text: &str) -> String {
    load_with(&Flags::default(), text, &[]).unwrap_err().to_string()
}

#[test]
fn flags_beat_variables_which_beat_the_query_which_beats_the_defaults() {
    let text =
        format!("{CLUSTER}[defaults]\npoll_interval = '1s'\n[queries.a]\ncheckpoint = '/a'\n");
    let own = format!("{text}poll_interval = '2s'");
    let variable = [("QUERIES__A__POLL_INTERVAL", "3s")];
    let flags = Flags { poll_interval: Some(Duration::from_secs(4)), ..Flags::default() };
    let seconds = |flags, text, variables| {
        load_with(flags, text, variables).unwrap().queries[0].rules.busy_poll_interval().as_secs()
    };
    let none = Flags::default();
    assert_eq!(seconds(&none, &text, &[]), 1);
    assert_eq!(seconds(&none, &own, &[]), 2);
    assert_eq!(seconds(&none, &own, &variable), 3);
    assert_eq!(seconds(&flags, &own, &variable), 4);
}

#[test]
fn variables_alone_are_a_whole_configuration() {
    let variables = [
        ("CLUSTERS__MAIN__BOOTSTRAP_SERVER", "127.0.0.1:1"),
        ("QUERIES__ORDERS__CHECKPOINT", "/data/x"),
        ("QUERIES__ORDERS__SOURCES", "0, 2"),
        ("DEFAULTS__TAKE_OVER", "true"),
        ("DEFAULTS__MAX_DEPTH", "2"),
    ];
    let query = &load_with(&Flags::default(), "", &variables).unwrap().queries[0];
    assert_eq!(
        (
            &*query.name,
            &*query.rules.clusters[0],
            query.rules.take_over,
            query.max_depth(&at("/data"))
        ),
        ("orders", "main", true, 2)
    );
    assert_eq!(query.rules.selection().sources, ["0", "2"]);
}

#[test]
fn properties_read_the_same_quoted_nested_or_from_a_variable() {
    let text = "[clusters.main.properties]\n'sasl.username' = 'u'\nsasl.password = 'old'\nsasl.mechanism = 'PLAIN'";
    let variables =
        [("SPARK_OFFSET_SYNC__CLUSTERS__MAIN__PROPERTIES__SASL_PASSWORD".into(), "007".into())];
    let file = File::parse(None, text, variables.into_iter().collect()).unwrap();
    let properties = &file.clusters["main"].properties.0;
    let pairs: Vec<_> =
        properties.iter().map(|(key, value)| (key.as_str(), value.expose())).collect();
    assert_eq!(
        pairs,
        [("sasl.mechanism", "PLAIN"), ("sasl.password", "007"), ("sasl.username", "u")]
    );
}

#[test]
fn a_checkpoint_on_the_command_line_replaces_the_files_but_keeps_its_own_table() {
    let text =
        format!("{CLUSTER}[queries.named]\ncheckpoint = '/a'\n[queries.other]\ncheckpoint = '/b'");
    let flags = Flags {
        checkpoints: vec!["/a/".into(), "/c".into(), "file:/c".into()],
        ..Flags::default()
    };
    let queries = load_with(&flags, &text, &[]).unwrap().queries;
    assert_eq!(queries.iter().map(|query| &*query.name).collect::<Vec<_>>(), ["named", "c"]);
}

#[test]
fn each_mistake_names_the_file_and_the_key() {
    let query = "[queries.a]\ncheckpoint = '/a'\n";
    for (text, expected) in [
        (
            format!("{query}pol_interval = '1s'"),
            "sync.toml: queries.a.pol_interval: unknown key. The nearest known key here is `poll_interval`",
        ),
        (
            "[query.a]\ncheckpoint = '/a'".into(),
            "sync.toml: query: unknown key. The nearest known key here is `queries`",
        ),
        (
            format!("{query}poll_interval = 5"),
            "sync.toml: queries.a.poll_interval: expected a duration with a unit",
        ),
        (
            format!("{query}stall_after = '0s'"),
            "sync.toml: queries.a.stall_after: the duration must be more than zero",
        ),
        (
            format!("{query}stall_after = '5M'"),
            "sync.toml: queries.a.stall_after: write minutes as m",
        ),
        (
            format!("{query}take_over = 'perhaps'"),
            "sync.toml: queries.a.take_over: expected a boolean",
        ),
        (format!("{query}cluster = 'eu'"), "sync.toml: queries.a.cluster: there is no cluster eu"),
        (format!("{query}[defaults]\ngroup = '{{id}}'"), "sync.toml: defaults.group: "),
        (format!("{query}[replicas]\ntopic = ''"), "sync.toml: replicas.topic: is missing"),
        (
            format!("{query}[listener]\ntoken = 'x'"),
            "sync.toml: listener: its events need an address",
        ),
        (
            format!("listen = ':1'\n{query}[listener]\ntoken = 'x'"),
            "sync.toml: listener.token: the token must be",
        ),
        (
            format!("{query}[listener]\ntoken = 'x'\n[replicas]\ntopic = 't'"),
            "sync.toml: listener: cannot be combined with [replicas]",
        ),
        ("[queries.a]\ngroup = 'g'".into(), "sync.toml: queries.a.checkpoint: is missing"),
        (
            format!("{query}[clusters.a]\n[clusters.b]\n[replicas]\ntopic = 't'"),
            "sync.toml: replicas.cluster: several clusters",
        ),
        (
            format!("{query}labels.my-team = 'x'"),
            "sync.toml: queries.a.labels.my-team: Prometheus does not take",
        ),
        (
            format!("{query}labels.__name = 'x'"),
            "sync.toml: queries.a.labels.__name: Prometheus does not take",
        ),
        (format!("{query}labels.group = 'x'"), "sync.toml: queries.a.labels.group: the metrics"),
        (
            format!("{query}labels.team = '{{1}}'"),
            "sync.toml: queries.a: {1} stands for a wildcard",
        ),
        (
            format!("{query}[overrides.x]\nmax_lag = '1h'"),
            "sync.toml: overrides.x.checkpoint: is missing",
        ),
        (
            "[clusters.a.properties]\n'sasl.password' = { env = 'NOT_SET_ANYWHERE' }".into(),
            "sync.toml: clusters.a.properties: sasl.password: the variable NOT_SET_ANYWHERE is not set",
        ),
        (
            format!("{query}group = 'g'\n[queries.b]\ncheckpoint = '/b'\ngroup = 'g'"),
            "/a and /b would share the group g",
        ),
    ] {
        let message = error(&text);
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_mistake_in_a_variable_names_the_variable() {
    let problem = load_with(&Flags::default(), CLUSTER, &[("DEFAULTS__GRUOP", "g")]).unwrap_err();
    assert_eq!(problem.what, "SPARK_OFFSET_SYNC__DEFAULTS__GRUOP: unknown key");
}

#[test]
fn no_error_quotes_a_value() {
    for text in [
        "[clusters.a.properties]\nsasl.password = hunter2",
        "[clusters.a.properties]\nsasl.password = \"hunter2",
        "[clusters.a.properties]\nsasl.password = ['hunter2']",
        "[clusters.a]\nproperties = 'sasl.password=hunter2'",
        "clusters = 'hunter2'",
        "[defaults]\nmax_depth = 'hunter2'",
    ] {
        let message = error(text);
        assert!(message.starts_with("sync.toml: ") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn for_each_key_the_most_specific_override_wins_and_the_rest_is_inherited() {
    let config = from_text(
        "[queries.lake]\ncheckpoint = '/lake/*/**'\ngroup = 'g-{job}'\nlabels = { team = '{1}', tier = 'low' }\n\
         [overrides.a]\ncheckpoint = '/lake/finance/**'\nstall_after = '26h'\nmax_lag = '30h'\nexclude = 'tmp'\nmax_depth = 9\n\
         [overrides.b]\ncheckpoint = '/lake/finance/ledger'\nstall_after = '1h'\nlabels.tier = 'top'",
    );
    let lake = &config.queries[0];
    let hours = |path| {
        let rules = lake.rules_for(&at(path));
        assert_eq!((&rules.group, rules.labels.len()), (&lake.rules.group, 2));
        [rules.stall_after, rules.max_lag].map(|it| it.map(|it| it.as_secs() / 3600))
    };
    assert_eq!(hours("/lake/growth/clicks"), [None, None]);
    assert_eq!(hours("/lake/finance/taxes"), [Some(26), Some(30)]);
    assert_eq!(hours("/lake/finance/ledger/v2"), [Some(1), Some(30)]);
    assert_eq!(
        lake.rules_for(&at("/lake/finance/ledger")).labels["tier"],
        Template::try_from("top".to_owned()).unwrap()
    );

    let is_matched = |path| lake.match_path(&at(path)).is_some();
    assert!(is_matched("/lake/growth/tmp") && !is_matched("/lake/finance/tmp"));
    assert!(is_matched("/lake/finance/a/b/c/d/e") && !is_matched("/lake/growth/a/b/c/d/e"));
}
