//! How far a server has told its lanes about the queue.
//!
//! Every delivery at or below the cursor has been announced. A local commit that starts at the
//! cursor leaves no room for another's deliveries in between, so its events can go straight to their
//! lanes without being read back. Any other commit forms an island, until a poll closes the gap.

#[derive(Debug, Default)]
pub struct Frontier {
    cursor: i64,
    island: Option<(i64, i64)>,
}

impl Frontier {
    pub fn at(cursor: i64) -> Self {
        Self { cursor, island: None }
    }

    pub fn cursor(&self) -> i64 {
        self.cursor
    }

    /// The newest number known to be committed, which a poll that starts now will cover.
    pub fn committed(&self) -> i64 {
        self.island.map_or(self.cursor, |(_, top)| top)
    }

    /// Notes a local commit of the numbers after `previous` up to `top`. True if it follows the
    /// cursor directly.
    pub fn commit(&mut self, previous: i64, top: i64) -> bool {
        if previous <= self.cursor {
            let untold = previous == self.cursor;
            self.advance(top);
            return untold;
        }
        self.island = match self.island {
            Some((from, to)) if to == previous => Some((from, top)),
            _ => Some((previous, top)),
        };
        false
    }

    /// Notes that everything up to `top` has been announced.
    pub fn advance(&mut self, top: i64) {
        self.cursor = self.cursor.max(top);
        if let Some((_, to)) = self.island.take_if(|(from, _)| *from <= self.cursor) {
            self.cursor = self.cursor.max(to);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commits_follow_directly_again_once_a_poll_has_closed_the_gap() {
        let mut frontier = Frontier::at(10);
        assert!(frontier.commit(10, 20));
        assert!(!frontier.commit(25, 30), "another server committed 21 to 25");
        assert_eq!(frontier.cursor(), 20);

        let covered = frontier.committed();
        assert!(!frontier.commit(30, 40));
        frontier.advance(covered);
        assert!(frontier.commit(40, 50));
    }

    #[test]
    fn a_commit_that_a_poll_has_seen_is_not_handed_over_again() {
        let mut frontier = Frontier::at(10);
        frontier.advance(20);
        assert!(!frontier.commit(10, 20));
        assert!(frontier.commit(20, 30));
    }
}
