//! The daemon and Databricks' own SDK get the same variables and the same profiles.

use serde_json::{Value, json};

use crate::rig::files_api::{ACCOUNT_ID, CLIENT_ID, CLIENT_SECRET, TOKEN};
use crate::rig::{Job, Kind, Place, Run};
use crate::support::stack;

struct Setup {
    place: Place,
    job: Job,
}

impl Setup {
    fn new() -> Self {
        let place = Place::new(Kind::Databricks);
        place.put("a/0", "zero");
        Self { job: Job::new(&place), place }
    }

    fn on_an_accounts_host() -> Self {
        let setup = Self::new();
        setup.place.files_api().workspace().id_in_account = Some("12");
        setup
    }

    fn fill_in(&self, text: &str) -> String {
        text.replace("<url>", &self.place.files_api().url)
            .replace("<token>", TOKEN)
            .replace("<id>", CLIENT_ID)
            .replace("<secret>", CLIENT_SECRET)
            .replace("<account>", ACCOUNT_ID)
    }

    /// The daemon's run, and what the SDK reads. `variables` lack their `DATABRICKS_`.
    fn both(&self, variables: &str, profiles: &str) -> (Run, Value) {
        let run = Run::new(&[&self.job.query()]);
        let file = run.write(".databrickscfg", &self.fill_in(profiles));
        let mut all = vec![format!("HOME={}", file.trim_end_matches("/.databrickscfg"))];
        all.extend(self.fill_in(variables).split_whitespace().map(|it| format!("DATABRICKS_{it}")));

        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores/databricks_sdk.py");
        let folder = self.place.url.replace("dbfs:", "") + "/a";
        let mut call = vec!["databricks_python"];
        call.extend(all.iter().map(String::as_str).chain([script, &folder]));
        let read: Value = serde_json::from_str(&stack::call(&call)).unwrap();

        let pairs = all.iter().map(|pair| pair.split_once('=').unwrap());
        (pairs.fold(run, |run, (name, value)| run.env(name, value)), read[0].clone())
    }

    #[track_caller]
    fn both_read(&self, variables: &str, profiles: &str) {
        let (run, read) = self.both(variables, profiles);
        assert_eq!(read, json!({"0": "zero"}), "{variables}\n{profiles}");
        run.syncs(&self.job, self.job.committed().map_or(1, |batch| batch + 1));
    }

    #[track_caller]
    fn both_fail(&self, variables: &str, profiles: &str, sdks_error: &str, ours: &[&str]) {
        let (run, read) = self.both(variables, profiles);
        assert_eq!(read, sdks_error, "{variables}\n{profiles}");
        assert!(!run.fails(&self.job, ours).contains("HUSH"));
    }
}

const PRINCIPAL: &str = "AUTH_TYPE=oauth-m2m CLIENT_ID=<id> CLIENT_SECRET=<secret>";

#[test]
fn an_accounts_host_is_told_the_workspace() {
    let setup = Setup::on_an_accounts_host();
    setup.both_read("HOST=<url> WORKSPACE_ID=12 TOKEN=<token>", "");
    setup.both_read("HOST=<url>/browse?o=12 TOKEN=<token>", "");
    setup.both_read("HOST=<url>?o=7&w=12 TOKEN=<token>", "");
    setup.both_read("HOST=<url>?o=7 WORKSPACE_ID=12 TOKEN=<token>", "");
    let advice = ["DATABRICKS_WORKSPACE_ID"];
    setup.both_fail("HOST=<url> TOKEN=<token>", "", "PermissionDenied", &advice);
}

#[test]
fn an_accounts_token_endpoint_is_discovered() {
    let setup = Setup::on_an_accounts_host();
    let variables = format!("HOST=<url>?o=12 {PRINCIPAL}");
    setup.both_read(&variables, "");
    setup.place.files_api().workspace().is_shared_by_accounts = true;
    setup.both_read(&format!("{variables} ACCOUNT_ID=<account>"), "");
    setup.both_fail(&variables, "", "ValueError", &["DATABRICKS_ACCOUNT_ID"]);
}

#[test]
fn a_profile_gives_what_the_variables_leave_out() {
    let setup = Setup::on_an_accounts_host();
    let place = "host = <url>\nworkspace_id = 12\n";
    let profiles = format!(
        "; Ours\n[DEFAULT]\nhost = http://127.0.0.1:1\ntoken = other-HUSH\n\n\
         [jobs]\n{place}client_id: <id>\nclient_secret=<secret>\nauth_type = oauth-m2m\n\
         [bare]\n{place}"
    );
    setup.both_read("", &format!("[DEFAULT]\n{place}Token = <token>\n").replace('\n', "\r\n"));
    setup.both_read("CONFIG_PROFILE=jobs CONFIG_FILE=~/.databrickscfg", &profiles);
    setup.both_read("", &format!("{profiles}[__settings__]\ndefault_profile = jobs\n"));
    setup.both_read("CONFIG_PROFILE=bare TOKEN=<token>", &profiles);
    setup.both_read("HOST=<url>?o=12 TOKEN=<token>", "not a profile");
    setup.both_fail("CONFIG_PROFILE=bare", &profiles, "ValueError", &["no Databricks login"]);
    setup.both_fail("CONFIG_PROFILE=typo", &profiles, "ValueError", &["has no profile typo"]);
    setup.both_fail("TOKEN=<token>", &profiles, "ValueError", &["no Databricks workspace"]);
}

#[test]
fn private_link_is_named_as_the_cause() {
    let setup = Setup::new();
    let words = ["store_denied", "Private Link"];
    setup.place.files_api().workspace().private_paths = Some("/api/");
    setup.both_fail("HOST=<url> TOKEN=<token>", "", "PrivateLinkValidationError", &words);
    for paths in ["/", "/oidc/v1/token"] {
        setup.place.files_api().workspace().private_paths = Some(paths);
        Run::new(&[&setup.place.table(), &setup.job.query()]).fails(&setup.job, &words);
    }
}

#[test]
fn a_table_names_its_workspace_or_a_profile_and_beats_the_variables() {
    let setup = Setup::on_an_accounts_host();
    let run = |keys: &str| {
        let table = format!("[stores.volumes]\nurl = 'dbfs:/Volumes'\n{}", setup.fill_in(keys));
        let run = Run::new(&[&table, &setup.job.query()]);
        let profiles = setup.fill_in("\u{feff}[ops]\nhost = <url>?o=12\ntoken = <token> ; mine\n");
        let file = run.write("profiles", &profiles);
        run.env("DATABRICKS_CONFIG_FILE", file)
            .env("DATABRICKS_WORKSPACE_ID", "7")
            .env("DATABRICKS_TOKEN", "stale")
    };
    run("endpoint = '<url>/?o=12'\nbearer_token = '<token>'").syncs(&setup.job, 1);
    run("profile = 'ops'").syncs(&setup.job, 2);
    run("profile = 'ops'\nendpoint = 'http://127.0.0.1:1'")
        .fails(&setup.job, &["for another workspace"]);
}

#[test]
fn a_profile_is_read_again_after_a_failure() {
    let setup = Setup::new();
    let run = Run::new(&[&setup.job.query()]);
    let file = run.write("profiles", "[DEFAULT]\ntoken = HUSH\n[unclosed");
    let run = run.env("DATABRICKS_CONFIG_FILE", file);
    let mut daemon = run.start();
    daemon.wait_for_log(&["profiles is not INI at line 3"]);
    run.write("profiles", &setup.fill_in("[DEFAULT]\nhost = <url>\ntoken = old-HUSH"));
    daemon.wait_for_log(&["the token was rejected"]);
    run.write("profiles", &setup.fill_in("[DEFAULT]\nhost = <url>\ntoken = <token>"));
    setup.job.advance_to(1);
    assert!(!daemon.log().contains("HUSH"));
}
