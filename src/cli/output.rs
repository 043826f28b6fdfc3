//! Results, which go to stdout.

use std::io::{ErrorKind, Write};
use std::time::SystemTime;

use unicode_width::UnicodeWidthStr;

use crate::text::printable;

/// Between two columns of a table.
pub const GAP: &str = "  ";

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

/// RFC 3339 in UTC.
pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string()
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
}
