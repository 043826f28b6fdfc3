//! The result, as Markdown.

use std::fmt;
use std::time::Duration;

pub struct Row {
    pub what: String,
    pub target: &'static str,
    pub result: String,
    pub baseline: String,
    /// `None` where there is no target.
    pub is_met: Option<bool>,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { what, target, result, baseline, is_met } = self;
        let verdict = is_met.map_or("", |is_met| if is_met { "met" } else { "**missed**" });
        write!(f, "| {what} | {target} | {result} | {baseline} | {verdict} |")
    }
}

pub fn print<'a>(rows: impl Iterator<Item = &'a Row>) {
    println!("| what | target | result | baseline | |\n|---|---|---|---|---|");
    rows.for_each(|row| println!("{row}"));
}

pub fn time(duration: Duration) -> String {
    match duration.as_secs_f64() * 1e3 {
        ms if ms < 20.0 => format!("{ms:.1} ms"),
        ms if ms < 1000.0 => format!("{ms:.0} ms"),
        ms => format!("{:.1} s", ms / 1e3),
    }
}

pub fn count(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// One figure for each size, as in "1 / 10 / 100".
pub fn series<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(" / ")
}

pub const LINEAR: &str = "10 times the work costs at most 15 times as much";

/// Whether costs at sizes that grow tenfold meet [`LINEAR`].
pub fn is_linear<T>(items: &[T], cost: impl Fn(&T) -> f64) -> bool {
    items.windows(2).all(|pair| cost(&pair[1]) <= 15.0 * cost(&pair[0]))
}
