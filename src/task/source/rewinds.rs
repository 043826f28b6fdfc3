//! When to believe that a checkpoint went back.

use std::time::Duration;

use tokio::time::Instant;

use crate::checkpoint::QueryTag;
use crate::job::Position;

/// A checkpoint that is being deleted or copied passes through states that look like a rewind.
/// So a step back counts only once it has held for a while.
#[derive(Default)]
pub struct RewindFilter {
    believed: Option<Place>,
    doubted: Option<Box<(Place, Instant)>>,
}

type Place = (QueryTag, Option<u64>);

impl RewindFilter {
    pub const HOLD: Duration = Duration::from_secs(2);

    pub fn is_in_doubt(&self) -> bool {
        self.doubted.is_some()
    }

    pub fn believes(&mut self, now: Instant, position: &Position) -> bool {
        let place = (position.query, position.batch);
        let follows = |(query, batch): Place| query == place.0 && batch <= place.1;
        let doubted = self.doubted.take().filter(|doubted| follows(doubted.0));
        let since = doubted.map_or(now, |doubted| doubted.1);
        if self.believed.is_none_or(follows) || now >= since + Self::HOLD {
            self.believed = Some(place);
            return true;
        }
        self.doubted = Some(Box::new((place, since)));
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::offsets::Offsets;

    /// Each reading is a second, a query and a batch.
    fn believed(readings: &[(u64, Option<&str>, Option<u64>)]) -> Vec<bool> {
        let (mut filter, start) = (RewindFilter::default(), Instant::now());
        let answers = readings.iter().map(|&(second, id, batch)| {
            let position = Position { query: QueryTag::of(id), batch, offsets: Offsets::default() };
            filter.believes(start + Duration::from_secs(second), &position)
        });
        answers.collect()
    }

    const QUERY: Option<&str> = Some("aaaaaaaa-0000-4000-8000-000000000000");

    #[test]
    fn a_rewind_is_believed_once_it_holds_even_if_the_job_runs_on() {
        let readings =
            [(0, QUERY, Some(9)), (1, QUERY, Some(4)), (2, QUERY, Some(4)), (3, QUERY, Some(5))];
        assert_eq!(believed(&readings), [true, false, false, true]);
    }

    #[test]
    fn a_slow_deletion_is_never_believed() {
        let readings = [
            (0, QUERY, Some(9)),
            (2, QUERY, Some(7)),
            (4, QUERY, Some(3)),
            (6, QUERY, None),
            (8, None, None),
        ];
        assert_eq!(believed(&readings), [true, false, false, false, false]);
    }
}
