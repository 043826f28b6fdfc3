//! A cluster that demands Kerberos and encrypts its calls and its data.

use hdfs_native::ClientBuilder;

use super::Cluster;
use crate::rig::{Job, Place, Run, hdfs_address};
use crate::support::wait::eventually;
use crate::support::{stack, unique};

#[test]
fn every_login_works_and_every_missing_piece_is_named() {
    let cluster = Cluster::start("hdfs_kerberos_start");
    let (realm, dir) = (stack::var("KDC_REALM"), stack::var("STACK_DIR"));
    let superuser = ClientBuilder::new()
        .with_kerberos_principal(format!("hdfs/localhost@{realm}"))
        .with_kerberos_keytab(format!("{dir}/{}.keytab", cluster.name));
    let place = Place::on_hdfs(&cluster.name, &hdfs_address(&cluster.name), superuser);
    let job = Job::new(&place);

    let principal = format!("{}@{realm}", unique("reader"));
    let keytab = format!("{dir}/{principal}.keytab");
    stack::call(&["kdc_add", &principal, &keytab, "-maxlife", "10s"]);
    let run = |keys: &str| {
        Run::new(&[&place.table_with(keys), &job.query()])
            .env("KRB5_CONFIG", stack::var("KRB5_CONFIG"))
            .env("KRB5CCNAME", format!("FILE:{dir}/{}", unique("tickets")))
    };
    let conf = format!("hadoop_conf_dir = '{}'\n", cluster.conf());
    let login = format!("{conf}principal = '{principal}'\nkeytab = '{keytab}'");

    run("").fails(&job, &["Kerberos", "HADOOP_CONF_DIR"]);
    run(&conf).fails(&job, &["the Kerberos login failed", "keytab"]);
    run(&login.replace(".keytab", ".typo")).fails(&job, &["the keytab", ".typo cannot be read"]);
    run("")
        .env("HADOOP_CONF_DIR", cluster.conf())
        .env("KRB5_CLIENT_KTNAME", &keytab)
        .syncs(&job, 1);

    let run = run(&login);
    let _daemon = run.start();
    job.advance_to(2);

    // A new connection after the ticket's end needs a new ticket.
    let cache = format!("FILE:{dir}/{}", unique("clock"));
    let kerberos = |program, arguments: &[&str]| {
        std::process::Command::new(program)
            .args(arguments)
            .env("KRB5CCNAME", &cache)
            .status()
            .unwrap()
            .success()
    };
    assert!(kerberos("kinit", &["-kt", &keytab, &principal]));
    eventually("a later ticket to end", || (!kerberos("klist", &["-s"])).then_some(()));
    let namenode = cluster.process("nn1");
    stack::call(&["stack_stop", &namenode]);
    stack::call(&["stack_rerun", &namenode]);
    stack::call(&["stack_wait_log", &namenode, "Leaving safe mode"]);
    job.advance_to(3);
}
