//! Reads a duration such as `1h 30m`.

use std::time::Duration;

/// A sum that overflows gives the longest duration.
pub fn parse(text: &str) -> Result<Duration, humantime::DurationError> {
    // humantime panics on some sums that overflow, so it gets one term at a time.
    terms(text.trim()).try_fold(Duration::ZERO, |sum, term| {
        humantime::parse_duration(term).map(|term| sum.saturating_add(term))
    })
}

/// Cuts `1h 30m` after each unit. An empty text is one empty term.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let from_unit = text.trim_start_matches(|c: char| !c.is_alphabetic());
        let after_unit = from_unit.trim_start_matches(char::is_alphabetic);
        rest = Some(after_unit).filter(|rest| !rest.is_empty());
        text.strip_suffix(after_unit)
    })
}
