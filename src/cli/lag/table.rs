//! `lag`'s tables. No cell is empty or holds a space of ours, so that `awk` and `sort` can read them.

use super::fit::Layout;
use super::fit::Saving::{Drop, DropIfNone, Shorten};
use crate::report::{Direction, Figures, Millis, QueryState, QueryStatus};
use crate::text::printable;

const UNKNOWN: &str = "?";
const NONE: &str = "-";

const QUERIES: Layout = Layout {
    headings: "QUERY STATE LAG BEHIND CATCH-UP MARGIN LOST BATCH FINISHED RUNNING GROUP CLUSTER",
    text_columns: &["QUERY", "STATE", "GROUP", "CLUSTER"],
    savings: &[
        Drop("CLUSTER"),
        Drop("GROUP"),
        Drop("BATCH"),
        DropIfNone("LOST"),
        Drop("RUNNING"),
        Drop("FINISHED"),
        Shorten("QUERY", 32),
        Drop("MARGIN"),
        Drop("CATCH-UP"),
        Shorten("QUERY", 16),
        Drop("LAG"),
        Shorten("STATE", 15),
        Drop("LOST"),
        Shorten("QUERY", 5),
        Drop("BEHIND"),
    ],
};

const PARTITIONS: Layout = Layout {
    headings: "QUERY TOPIC PARTITION EARLIEST FINISHED PLANNED LATEST LAG BEHIND MARGIN LOST GROUP",
    text_columns: &["QUERY", "TOPIC", "GROUP"],
    savings: &[
        Drop("GROUP"),
        DropIfNone("LOST"),
        Drop("EARLIEST"),
        Drop("PLANNED"),
        Drop("LATEST"),
        Drop("MARGIN"),
        Shorten("QUERY", 16),
        Shorten("TOPIC", 16),
        Drop("FINISHED"),
        Drop("BEHIND"),
        Drop("LOST"),
        Shorten("QUERY", 5),
        Shorten("TOPIC", 5),
    ],
};

/// `width` is the terminal's. A pipe has none, and gets every column.
pub fn render(queries: &[&QueryStatus], with_partitions: bool, width: Option<usize>) -> String {
    let mut queries = queries.to_vec();
    queries.sort_by_key(|query| query.rank(1.0));
    let text = QUERIES.render(&Vec::from_iter(queries.iter().copied().map(query_row)), width);
    if !with_partitions {
        return text;
    }
    let rows = Vec::from_iter(queries.into_iter().flat_map(partition_rows));
    format!("{text}\n\n{}", PARTITIONS.render(&rows, width))
}

fn query_row(query: &QueryStatus) -> Vec<String> {
    let QueryStatus { facts, figures, .. } = query;
    let age = |time: Millis| span(facts.now.seconds_since(time));
    let last_batch = facts.last_batch();
    let catch_up = match (query.catch_up_seconds, query.direction()) {
        (Some(seconds), _) => span(seconds),
        (_, Some(Direction::Steady)) => "steady".into(),
        (_, Some(_)) => "never".into(),
        _ if query.state == QueryState::Running => UNKNOWN.into(),
        _ => NONE.into(),
    };

    vec![
        facts.published.identity.name.clone(),
        match &query.problem {
            Some(problem) => format!("failing:{}", problem.reason.as_str()),
            None => query.state.as_str().into(),
        },
        or(UNKNOWN, figures.lag_records),
        or(UNKNOWN, figures.lag_seconds.map(span)),
        catch_up,
        or(if query.state == QueryState::CaughtUp { NONE } else { UNKNOWN }, margin(figures)),
        or(UNKNOWN, figures.lost_records),
        or(NONE, last_batch.map(|(id, _)| id)),
        or(NONE, last_batch.and_then(|(_, finished_at)| finished_at).map(age)),
        or(NONE, facts.planned_batch().map(|(_, planned_at)| age(planned_at))),
        or(NONE, facts.published.identity.group.as_ref()),
        facts.published.identity.cluster.clone(),
    ]
}

fn partition_rows(query: &QueryStatus) -> impl Iterator<Item = Vec<String>> {
    query.facts.partitions().map(|row| {
        let figures = row.figures;

        vec![
            query.facts.published.identity.name.clone(),
            row.topic.to_string(),
            row.partition.to_string(),
            or(UNKNOWN, row.earliest),
            row.finished.to_string(),
            or(NONE, row.planned),
            or(UNKNOWN, row.latest),
            or(UNKNOWN, figures.lag_records),
            or(UNKNOWN, figures.lag_seconds.map(span)),
            or(UNKNOWN, margin(&figures)),
            or(UNKNOWN, figures.lost_records),
            or(NONE, query.facts.published.identity.group.as_ref()),
        ]
    })
}

/// What the table has no room for: each problem in full, a line each.
pub fn notes(queries: &[&QueryStatus]) -> String {
    let notes = queries.iter().flat_map(|query| {
        let name = printable(&query.facts.published.identity.name);
        let diagnosis = query.diagnosis.iter().map(|it| format!("{}. {}", it.message, it.next));
        let problems = query.problem.iter().chain(&query.warnings).map(ToString::to_string);
        diagnosis.chain(problems).map(move |note| format!("{name}: {note}\n"))
    });
    notes.collect()
}

/// In time where that is known, else in records.
fn margin(figures: &Figures) -> Option<String> {
    figures
        .retention_margin_seconds
        .map(span)
        .or(figures.retention_margin_records.map(|count| count.to_string()))
}

fn or(missing: &str, value: Option<impl ToString>) -> String {
    value.map_or_else(|| missing.into(), |value| value.to_string())
}

/// The two largest units. Only nothing at all reads as 0.
fn span(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 if seconds > 0.0 => "<1s".into(),
        0..60 => format!("{whole}s"),
        60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        3600..86400 => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
        _ => format!("{}d{:02}h", whole / 86400, whole % 86400 / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_show_their_two_largest_units() {
        let spans = [0.0, 0.2, 59.9, 65.0, 3600.0, 86_399.0, 608_400.0].map(span);
        assert_eq!(spans, ["0s", "<1s", "59s", "1m05s", "1h00m", "23h59m", "7d01h"]);
    }
}
