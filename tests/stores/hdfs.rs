//! The ways to name an HDFS cluster.

use std::path::Path;

use crate::rig::{Job, Kind, Place, Run, hdfs_address};
use crate::support::stack;

#[test]
fn the_default_file_system_comes_from_the_table_or_hadoop_conf_dir() {
    let place = Place::new(Kind::Hdfs);
    let job = Job::new(&place);
    let query = job.query_at(&format!("hdfs:///{}/{}", place.name, job.path));
    let conf = stack::dir().join("hdfs.conf");
    Run::new(&[&query]).fails(&job, &["fs.defaultFS", "HADOOP_CONF_DIR"]);
    Run::new(&[&query])
        .env("HADOOP_CONF_DIR", "/nonexistent")
        .fails(&job, &["/nonexistent", "core-site.xml"]);
    Run::new(&[&query]).env("HADOOP_CONF_DIR", conf.display()).syncs(&job, 1);
    let table = format!("[stores.hdfs]\nurl = 'hdfs://'\nhadoop_conf_dir = '{}'", conf.display());
    Run::new(&[&query, &table]).env("HADOOP_CONF_DIR", "/nonexistent").syncs(&job, 2);
}

#[test]
fn a_name_service_in_the_table_skips_a_namenode_that_is_down() {
    let place = Place::new(Kind::Hdfs);
    let job = Job::new(&place);
    let table = format!(
        "[stores.prod]\nurl = 'hdfs://prod'\nnamenodes = '127.0.0.1:1, {}'",
        place.proxy().address
    );
    Run::new(&[&table, &job.query_at(&format!("hdfs://prod/{}/{}", place.name, job.path))])
        .syncs(&job, 1);
}

#[test]
fn a_view_with_an_included_mount_table_is_read_and_searched() {
    let place = Place::new(Kind::Hdfs);
    let job = Job::new(&place);
    let run = |path: &str| {
        let run = Run::new(&[&job.query_at(&format!("viewfs://all/{path}"))]);
        let link = format!(
            "<name>fs.viewfs.mounttable.all.link./data/jobs</name><value>{}/{}</value>",
            hdfs_address("hdfs"),
            place.name
        );
        run.write(
            "mounts.xml",
            &format!("<configuration><property>{link}</property></configuration>"),
        );
        let include =
            r#"<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="mounts.xml"/>"#;
        let site = run.write("core-site.xml", &format!("<configuration>{include}</configuration>"));
        run.env("HADOOP_CONF_DIR", Path::new(&site).parent().unwrap().display())
    };
    run(&format!("data/jobs/{}", job.path)).syncs(&job, 1);
    run("*/*/*").syncs(&job, 2);
    run("data/typo").fails(&job, &["nothing is mounted there"]);
}
