//! Tests that start Spark or an HDFS cluster of their own.

mod kerberos;
mod spark;

use parking_lot::{Mutex, MutexGuard};

use crate::support::{stack, unique};

/// Processes of one test, stopped when it ends. Only one such test runs at a time.
struct Cluster {
    name: String,
    _turn: MutexGuard<'static, ()>,
}

impl Cluster {
    fn start(function: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let cluster = Self { name: unique("cluster"), _turn: TURN.lock() };
        stack::call(&[function, &cluster.name]);
        cluster
    }

    fn process(&self, part: &str) -> String {
        format!("{}-{part}", self.name)
    }

    fn conf(&self) -> String {
        format!("{}/{}.conf", stack::dir().display(), self.name)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for part in ["nn1", "nn2", "dn"] {
            let _ = stack::command(&["stack_stop", &self.process(part)]).status();
        }
    }
}
