//! Who the client is to the cluster, and how to give it a permission that it lacks.

use crate::problem::{Problem, Reason};
use crate::text::quoted;

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub(super) bootstrap_server: String,
    /// The name under Kafka's default mapping rules, if it can be known from here.
    pub(super) user: Option<String>,
    /// MSK takes permissions from IAM policies, and ignores ACLs.
    pub(super) uses_iam: bool,
}

impl Access {
    pub fn principal(&self) -> Option<String> {
        self.user.as_ref().map(|user| format!("User:{user}"))
    }

    /// `operation` is `Read` or `Delete`, and `kind` is `group` or `topic`.
    pub fn denied(&self, operation: &str, kind: &str, name: &str) -> Problem {
        let (rules, next) = if self.uses_iam {
            let actions = match (operation, kind) {
                ("Delete", _) => "kafka-cluster:DescribeGroup and kafka-cluster:DeleteGroup",
                (_, "group") => "kafka-cluster:DescribeGroup and kafka-cluster:AlterGroup",
                _ => "kafka-cluster:DescribeTopic and kafka-cluster:ReadData",
            };
            ("IAM policies", format!("Allow {actions} on the {kind}'s ARN"))
        } else {
            let principal = self.principal().unwrap_or_else(|| "User:NAME".into());
            let command = format!(
                "Allow it: kafka-acls.sh --bootstrap-server {} --command-config ADMIN.properties \
                 --add --allow-principal {} --operation {operation} --{kind} {}",
                quoted(&self.bootstrap_server),
                quoted(&principal),
                quoted(name),
            );
            ("Kafka's ACLs", command)
        };
        let what = format!("{rules} do not allow {operation} on {kind} {name}");
        Problem::new(Reason::KafkaDenied, what, next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(uses_iam: bool) -> Access {
        Access { bootstrap_server: "a:1".into(), user: Some("CN=o'x y".into()), uses_iam }
    }

    #[test]
    fn names_stay_text_in_the_command() {
        let next = access(false).denied("Read", "group", "$(id)").next;
        assert!(next.ends_with(r"'User:CN=o'\''x y' --operation Read --group '$(id)'"), "{next}");
    }

    #[test]
    fn msk_is_told_in_iam_actions() {
        assert!(access(true).denied("Read", "topic", "t").next.contains("kafka-cluster:ReadData"));
    }
}
