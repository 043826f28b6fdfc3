//! No job goes unjudged, whatever becomes of the replicas' group.

use std::collections::BTreeSet;
use std::time::Duration;

use super::world::{Running, World, pass, simulate};
use crate::problem::Reason;
use crate::report::QueryState::Stalled;

fn text(team: &str) -> String {
    format!(
        "[queries.all]\ncheckpoint = 's3://lake/{team}/*'\ngroup = '{team}-{{name}}'\nstall_after = '1m'\n[replicas]\ntopic = 'replicas'"
    )
}

/// Teams `a` and `b` have ten dead jobs each.
fn story(story: impl AsyncFnOnce(World)) {
    simulate(1, async |world| {
        world.kafka.grow("t", 1);
        for job in 0..20 {
            world.run_batch(&mut world.job(&format!("{}/{job}", ["a", "b"][job % 2])), &["t"]);
        }
        world.kafka.produce("t", &[1]);
        story(world).await;
    });
}

/// The groups of the stalled jobs, and the reasons of every problem.
fn seen(replicas: &[Running]) -> (usize, Vec<Reason>) {
    let queries = Vec::from_iter(replicas.iter().flat_map(|it| it.report().queries));
    let stalled =
        queries.iter().filter(|it| it.state == Stalled).map(|it| it.identity().group.clone());
    let reasons = queries.iter().filter_map(|it| Some(it.problem.as_ref()?.reason));
    (BTreeSet::from_iter(stalled).len(), reasons.collect())
}

#[test]
fn replicas_without_a_coordinator_go_on_judging_and_stop_only_committing() {
    story(async |mut world| {
        let mut replicas = [(); 2].map(|()| world.start(&text("a")));
        pass(200).await;
        world.coordinator.0.lock().is_down = true;
        world.coordinator.rebalance(Duration::ZERO);
        pass(1).await;
        let commits = world.kafka.commits("a-0").len();
        for second in 0..100 {
            assert_eq!(seen(&replicas).0, 10, "{second}");
            pass(1).await;
        }
        replicas = [(); 2].map(|()| world.start(&text("a")));
        pass(20).await;
        assert_eq!(seen(&replicas), (10, vec![Reason::KafkaUnavailable; 2]));
        assert_eq!(world.kafka.commits("a-0").len(), commits);

        world.coordinator.0.lock().is_down = false;
        world.coordinator.rebalance(Duration::ZERO);
        pass(100).await;
        assert_eq!(replicas.iter().map(|it| it.report().queries.len()).sum::<usize>(), 10);
        assert!(world.kafka.commits("a-0").len() > commits);
    });
}

#[test]
fn two_deployments_in_one_group_say_so_and_judge_all_their_jobs() {
    story(async |mut world| {
        let replicas = ["a", "b"].map(|team| world.start(&text(team)));
        pass(200).await;
        assert_eq!(seen(&replicas), (20, vec![Reason::Configuration; 2]));
    });
}
