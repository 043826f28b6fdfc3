//! One glob over many teams, releases and clusters.

use super::world::{BOTH_CLUSTERS, World, pass, simulate};
use crate::offsets::of;
use crate::problem::Reason;
use crate::report::QueryState::*;

fn story(story: impl AsyncFnOnce(World, &str)) {
    let text = format!(
        "{BOTH_CLUSTERS}[queries.lake]\ncheckpoint = 's3://lake/teams/*/**'\ngroup = 'spark-{{job}}'\nlabels.team = '{{1}}'"
    );
    simulate(4, async |world| {
        for (cluster, topic) in [
            (&world.kafka, "t"),
            (&world.other, "u"),
            (&world.kafka, "mirrored"),
            (&world.other, "mirrored"),
        ] {
            cluster.grow(topic, 1);
            cluster.produce(topic, &[100]);
        }
        story(world, &text).await;
    });
}

fn written(world: &World) -> [Vec<String>; 2] {
    [&world.kafka, &world.other].map(|cluster| {
        cluster
            .0
            .lock()
            .groups
            .iter()
            .filter(|(_, held)| !held.is_empty())
            .map(|(name, _)| name.clone())
            .collect()
    })
}

#[test]
fn a_job_is_placed_by_its_offsets_and_then_by_its_mark_even_while_the_other_cluster_is_down() {
    story(async |mut world, text| {
        let mut jobs =
            [("a/one", "t"), ("b/two", "u"), ("c/three", "mirrored")].map(|(path, topic)| {
                let mut job = world.job(&format!("teams/{path}"));
                job.finish(&of(&[(topic, 0, 50)]));
                job
            });
        let daemon = world.start(text);
        pass(10).await;
        assert_eq!(written(&world), [["spark-a.one"], ["spark-b.two"]]);
        assert_eq!(daemon.verdict("teams/c/three").2, [Reason::ClusterUnknown]);
        assert_eq!(
            *daemon.query("teams/b/two").facts.published.identity.labels,
            [("team".into(), "b".into())]
        );

        drop(daemon);
        world.other.0.lock().is_down = true;
        world.job("teams/d/new").finish(&of(&[("t", 0, 1)]));
        jobs[0].finish(&of(&[("t", 0, 60)]));
        let daemon = world.start(text);
        pass(100).await;
        assert_eq!(world.kafka.held("spark-a.one"), of(&[("t", 0, 60)]));
        assert_eq!(daemon.verdict("teams/d/new").2, [Reason::KafkaUnavailable]);
        world.other.0.lock().is_down = false;
        pass(20).await;
        assert_eq!(written(&world), [&["spark-a.one", "spark-d.new"][..], &["spark-b.two"]]);
    });
}

#[test]
fn a_job_that_starts_at_zero_is_not_placed_on_an_empty_standby() {
    story(async |mut world, text| {
        world.other.grow("t", 1);
        pass(100).await;
        let (mut job, end) = (world.job("teams/a/one"), of(&[("t", 0, 100)]));
        job.start_at(&of(&[("t", 0, 0)]));
        job.plan(&end);
        let _daemon = world.start(text);
        pass(10).await;
        job.commit(&end);
        pass(60).await;
        assert_eq!(written(&world), [&["spark-a.one"][..], &[]]);
        assert!(!format!("{:?}", world.other.0.lock().journal).contains(&job.tag().to_string()));
    });
}

#[test]
fn a_job_keeps_its_group_through_a_new_version_a_new_uuid_and_a_full_refresh() {
    let uuid = |digit: u8| format!("growth/{digit}0000000-0000-4000-8000-000000000000");
    let flow =
        |generation: u8| format!("etl/_checkpoints/spark_catalog/db/table/table/{generation}");
    for (folders, group) in [
        (["fraud/scorer/v9".into(), "fraud/scorer/v10".into()], "spark-fraud.scorer"),
        ([uuid(9), uuid(1)], "spark-growth.t"),
        ([flow(0), flow(1)], "spark-etl.db.table"),
    ] {
        story(async |mut world, text| {
            let [old, new] = folders.map(|folder| format!("teams/{folder}"));
            world.job(&old).finish(&of(&[("t", 0, 50)]));
            let mut daemon = world.start(text);
            pass(100).await;
            world.job(&new).finish(&of(&[("t", 0, 100)]));
            for _before_and_after_a_restart in 0..2 {
                pass(130).await;
                assert_eq!(
                    (daemon.verdict(&old).0, daemon.verdict(&new).0),
                    (Retired, CaughtUp),
                    "{group}"
                );
                assert_eq!(
                    (written(&world)[0].clone(), world.kafka.held(group)),
                    (vec![group.into()], of(&[("t", 0, 100)]))
                );
                daemon = world.start(text);
            }
        });
    }
}
