//! `lag`'s tables. No cell is empty or holds a space of ours, so that `awk` and `sort` can read them.

use super::fit::Layout;
use super::fit::Saving::{Drop, DropIfNone, Shorten};
use crate::cli::output::{NONE, UNKNOWN, or, span};
use crate::report::{Direction, Figures, Millis, QueryState, QueryStatus};
use crate::text::printable;

const QUERIES: Layout = Layout {
    headings: "QUERY STATE LAG BEHIND CATCH-UP MARGIN LOST BATCH FINISHED RUNNING GROUP CLUSTER NEXT-RUN",
    text_columns: &["QUERY", "STATE", "GROUP", "CLUSTER"],
    savings: &[
        Drop("CLUSTER"),
        Drop("GROUP"),
        DropIfNone("NEXT-RUN"),
        Drop("BATCH"),
        DropIfNone("LOST"),
        Drop("RUNNING"),
        Drop("FINISHED"),
        Shorten("QUERY", 32),
        Drop("MARGIN"),
        Drop("CATCH-UP"),
        Drop("NEXT-RUN"),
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
    let text = QUERIES.render(&Vec::from_iter(queries.iter().copied().map(query_row)), width);
    if !with_partitions {
        return text;
    }
    let rows = Vec::from_iter(queries.iter().copied().flat_map(partition_rows));
    format!("{text}\n\n{}", PARTITIONS.render(&rows, width))
}

fn query_row(query: &QueryStatus) -> Vec<String> {
    let QueryStatus { facts, figures, .. } = query;
    let age = |time: Millis| span(facts.now.seconds_since(time));
    let last_batch = facts.last_batch();
    let catch_up = match (query.catch_up_seconds(), query.rates.map(|it| it.direction())) {
        (Some(seconds), _) => span(seconds),
        (_, Some(Direction::Steady)) => "steady".into(),
        (_, Some(_)) => "never".into(),
        _ if query.state == QueryState::Running => UNKNOWN.into(),
        _ => NONE.into(),
    };
    let next_run = query.verdict().next_run_due_at.map(|time| {
        let left = time - facts.now.as_seconds();
        format!("{}{}", if left < 0.0 { "late:" } else { "" }, span(left.abs()))
    });

    vec![
        query.identity().name.clone(),
        match (query.state, &query.problem) {
            (QueryState::Failing, Some(problem)) => format!("failing:{}", problem.reason.as_str()),
            (state, _) => state.as_str().into(),
        },
        or(UNKNOWN, figures.lag_records),
        or(UNKNOWN, figures.lag_seconds.map(span)),
        catch_up,
        or(if query.state == QueryState::CaughtUp { NONE } else { UNKNOWN }, margin(figures)),
        or(UNKNOWN, figures.lost_records),
        or(NONE, last_batch.map(|(id, _)| id)),
        or(NONE, last_batch.and_then(|(_, finished_at)| finished_at).map(age)),
        or(NONE, facts.planned_batch().map(|(_, planned_at)| age(planned_at))),
        or(NONE, query.identity().group.as_ref()),
        query.identity().cluster.clone(),
        or(NONE, next_run),
    ]
}

fn partition_rows(query: &QueryStatus) -> impl Iterator<Item = Vec<String>> {
    query.facts.partitions().map(|row| {
        let figures = row.figures;

        vec![
            query.identity().name.clone(),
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
            or(NONE, query.identity().group.as_ref()),
        ]
    })
}

/// What the table has no room for: each problem in full, a line each.
pub fn notes(queries: &[&QueryStatus]) -> String {
    let notes = queries.iter().flat_map(|query| {
        let name = printable(&query.identity().name);
        let diagnosis = query.diagnosis.iter().map(ToString::to_string);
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
