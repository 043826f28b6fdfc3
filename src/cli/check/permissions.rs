//! What the broker has said that the client may do, gathered from the other steps.

use super::list::{Line, PERMISSIONS};
use crate::kafka::security::Access;
use crate::problem::Problem;
use crate::text::count;

#[derive(Default)]
pub struct Permissions {
    access: Access,
    pub denied: Vec<Problem>,
    pub unproved: Vec<String>,
    readable_topics: usize,
    may_read_group: bool,
    may_delete: Option<bool>,
}

impl Permissions {
    pub fn new(access: Access) -> Self {
        Self { access, ..Self::default() }
    }

    /// `is_allowed` is `None` if the broker does not say.
    pub fn read(&mut self, kind: &str, name: &str, is_allowed: Option<bool>) {
        match is_allowed {
            Some(true) if kind == "group" => self.may_read_group = true,
            Some(true) => self.readable_topics += 1,
            Some(false) => self.denied.push(self.access.denied("Read", kind, name)),
            None => self.unproved.push(format!("Read on {kind} {name}")),
        }
    }

    pub fn delete(&mut self, is_allowed: Option<bool>) {
        self.may_delete = is_allowed;
        if is_allowed.is_none() {
            self.unproved.push("Delete on the group, which is optional".into());
        }
    }

    pub fn lines(self) -> Vec<Line> {
        let mut proved = Vec::from_iter(self.may_read_group.then(|| "the group".to_owned()));
        proved.extend((self.readable_topics > 0).then(|| count(self.readable_topics, "topic")));
        let mut lines: Vec<_> =
            self.denied.into_iter().map(|problem| PERMISSIONS.failed(problem)).collect();
        if lines.is_empty() && !proved.is_empty() {
            let delete =
                if self.may_delete == Some(true) { ", and Delete on the group" } else { "" };
            lines.push(PERMISSIONS.ok(format!("Read on {}{delete}", proved.join(" and "))));
        }
        if self.may_delete == Some(false) {
            lines.push(PERMISSIONS.note(
                "no Delete on the group, which only `forget` and the removal of a dropped topic's \
                 offsets need",
            ));
        }
        if !self.unproved.is_empty() {
            lines.push(
                PERMISSIONS
                    .note(format!("not proved without writing: {}", self.unproved.join("; "))),
            );
        }
        lines
    }
}
