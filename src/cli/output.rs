//! Results, which go to stdout.

use std::io::{ErrorKind, Write};

use unicode_width::UnicodeWidthStr;

use crate::text::printable;

/// Between two columns of a table.
pub const GAP: &str = "  ";
/// What stands in a cell that has no figure.
pub const UNKNOWN: &str = "?";
pub const NONE: &str = "-";

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

/// Ends the program if nothing more can be written; quietly if the reader has left, as `head` does.
pub fn print(text: &str) {
    if let Err(error) = writeln!(std::io::stdout(), "{text}") {
        if error.kind() == ErrorKind::BrokenPipe {
            std::process::exit(0);
        }
        let _ = writeln!(std::io::stderr(), "error: cannot write the result: {error}");
        std::process::exit(1);
    }
}

/// Lines up rows of users' text. The columns listed in `numbers` are set to the right.
pub fn table(rows: &[Vec<String>], numbers: &[usize]) -> String {
    let rows: Vec<Vec<_>> =
        rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let lines = rows.iter().map(|row| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let padding = " ".repeat(widths[column] - cell.width());
            if numbers.contains(&column) { padding + cell } else { format!("{cell}{padding}") }
        });
        cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

pub fn or(missing: &str, value: Option<impl ToString>) -> String {
    value.map_or_else(|| missing.into(), |value| value.to_string())
}

/// The two largest units. Only nothing at all reads as 0.
pub fn span(seconds: f64) -> String {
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
    fn columns_line_up_by_what_the_terminal_shows() {
        let rows = [["NAME", "LAG"], ["注文", "7"], ["a\nb", "12345"]]
            .map(|row| row.map(String::from).to_vec());
        assert_eq!(table(&rows, &[1]), "NAME    LAG\n注文      7\na\\nb  12345");
    }

    #[test]
    fn spans_show_their_two_largest_units() {
        let spans = [0.0, 0.2, 59.9, 65.0, 3600.0, 86_399.0, 608_400.0].map(span);
        assert_eq!(spans, ["0s", "<1s", "59s", "1m05s", "1h00m", "23h59m", "7d01h"]);
    }
}
