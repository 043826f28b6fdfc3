//! What the kernel says about a running process.

use std::fs;

/// The unit of the times in `/proc/PID/stat`.
const TICKS_A_SECOND: f64 = 100.0;

pub fn resident_mb(pid: u32) -> f64 {
    megabytes(pid, "VmRSS:")
}

/// Since the process started.
pub fn peak_mb(pid: u32) -> f64 {
    megabytes(pid, "VmHWM:")
}

pub fn threads(pid: u32) -> usize {
    status(pid, "Threads:")
}

pub fn file_descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

/// User and system time, of ended threads too.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    fields.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}

fn megabytes(pid: u32, key: &str) -> f64 {
    status(pid, key) as f64 * 1024.0 / 1e6
}

fn status(pid: u32, key: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(key)).expect("the process runs");
    value.split_whitespace().next().unwrap().parse().unwrap()
}
