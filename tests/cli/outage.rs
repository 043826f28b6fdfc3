//! What the log says while Kafka cannot be reached.

use crate::NO_BROKER;
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::Daemon;
use crate::support::offsets;

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn an_outage_at_the_start_is_logged_once_and_not_as_over() {
    let checkpoint = Checkpoint::new("orders");
    checkpoint.finish(0, &offsets("orders", &[1]));
    let flags = ["--bootstrap-server", NO_BROKER, "--log-level", "debug"];
    let mut daemon = Daemon::start(&[&["run", checkpoint.location()], &flags[..]].concat());
    daemon.wait_for_nth_log(2, &["still failing", "kafka_unavailable"]);
    assert_eq!(daemon.lines_with(&["recovered"]), [""; 0]);
    assert_eq!(daemon.lines_with(&[" WARN ", "kafka_unavailable"]).len(), 1);
}
