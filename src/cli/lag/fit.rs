//! Narrows a table to a terminal's width.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::cli::output::{self, GAP, NONE, UNKNOWN};
use crate::text::printable;

/// A way to make a table narrower. Each names a column by its heading.
#[derive(Clone, Copy)]
pub enum Saving {
    Drop(&'static str),
    /// Drops a column in which every cell is 0, unknown or none.
    DropIfNone(&'static str),
    /// Cuts the column's text as far as needed, but not below this width.
    Shorten(&'static str, usize),
}

pub struct Layout {
    /// With a space between them.
    pub headings: &'static str,
    /// The columns that are set to the left. The others hold numbers.
    pub text_columns: &'static [&'static str],
    /// They are made in this order, until the table fits.
    pub savings: &'static [Saving],
}

struct Column {
    heading: &'static str,
    cells: Vec<String>,
}

impl Layout {
    /// Without a `width`, the table is whole.
    pub fn render(&self, rows: &[Vec<String>], width: Option<usize>) -> String {
        let columns = self.headings.split(' ').enumerate().map(|(place, heading)| Column {
            heading,
            cells: rows.iter().map(|row| printable(&row[place])).collect(),
        });
        let mut columns: Vec<_> = columns.collect();
        for saving in self.savings {
            let needed = columns.iter().map(|it| it.width() + GAP.len()).sum::<usize>() - GAP.len();
            match needed.saturating_sub(width.unwrap_or(usize::MAX)) {
                0 => break,
                excess => saving.make(&mut columns, excess),
            }
        }

        let headings = columns.iter().map(|column| column.heading.to_owned()).collect();
        let row = |place: usize| columns.iter().map(|column| column.cells[place].clone()).collect();
        let lines: Vec<_> = std::iter::once(headings).chain((0..rows.len()).map(row)).collect();
        let is_number = |place: &usize| !self.text_columns.contains(&columns[*place].heading);
        output::table(&lines, &Vec::from_iter((0..columns.len()).filter(is_number)))
    }
}

impl Column {
    fn width(&self) -> usize {
        self.cells.iter().map(|cell| cell.width()).fold(self.heading.len(), usize::max)
    }

    fn says_anything(&self) -> bool {
        self.cells.iter().any(|cell| !["0", UNKNOWN, NONE].contains(&&**cell))
    }
}

impl Saving {
    fn make(self, columns: &mut Vec<Column>, excess: usize) {
        match self {
            Self::Drop(heading) => columns.retain(|it| it.heading != heading),
            Self::DropIfNone(heading) => {
                columns.retain(|it| it.heading != heading || it.says_anything())
            }
            Self::Shorten(heading, least) => {
                for column in columns.iter_mut().filter(|it| it.heading == heading) {
                    let width = column.width().saturating_sub(excess).max(least);
                    column.cells.iter_mut().for_each(|cell| *cell = shorten(cell, width));
                }
            }
        }
    }
}

/// The middle goes, since names under one glob tend to differ at either end.
fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let take = |chars: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
        let fitting = chars.map_while(|c| {
            // A variation selector has no width of its own, but can widen the character before it.
            room = room.checked_sub(c.width().unwrap_or_default().max(1))?;
            Some(c)
        });
        fitting.collect()
    };
    let start = take(&mut text.chars(), (width - 1) / 2);
    let end = take(&mut text.chars().rev(), width / 2);
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::Saving::*;
    use super::*;

    const LAYOUT: Layout = Layout {
        headings: "NAME LAG LOST GROUP",
        text_columns: &["NAME", "GROUP"],
        savings: &[Drop("GROUP"), DropIfNone("LOST"), Shorten("NAME", 7), Drop("LOST")],
    };

    fn row_at(width: usize, name: &str, lost: &str) -> String {
        let table = LAYOUT.render(&[[name, "12", lost, "g"].map(String::from).into()], Some(width));
        table.lines().nth(1).unwrap().into()
    }

    #[test]
    fn savings_are_made_in_order_and_only_until_the_table_fits() {
        assert_eq!(row_at(31, "billing.taxes", "0"), "billing.taxes   12     0  g");
        assert_eq!(row_at(30, "billing.taxes", "0"), "billing.taxes   12     0");
        assert_eq!(row_at(23, "billing.taxes", "0"), "billing.taxes   12");
        assert_eq!(row_at(23, "billing.taxes", "9"), "billi….taxes   12     9");
        assert_eq!(row_at(17, "billing.taxes", "9"), "bil…xes   12");
    }

    #[test]
    fn a_wide_character_is_never_cut_in_half() {
        assert_eq!(row_at(13, "注文注文注文注文", "0"), "注…注文   12");
    }
}
