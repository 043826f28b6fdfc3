//! The variables that stand for flags.

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Command};

const PREFIX: &str = "SPARK_OFFSET_SYNC_";

/// Makes an empty variable count as unset, and lets a switch's variable be `1`, `yes` or `on`.
pub fn make_lenient(command: Command) -> Command {
    let lenient = |argument: Arg| match argument.get_env().and_then(std::env::var_os) {
        // Helm renders a value that is not set as an empty one.
        Some(value) if value.is_empty() => argument.env(None),
        Some(_) if matches!(argument.get_action(), ArgAction::SetTrue) => {
            argument.value_parser(BoolishValueParser::new())
        }
        _ => argument,
    };
    command.mut_args(lenient).mut_subcommands(make_lenient)
}

/// For each variable that no flag has but that looks meant for one, a sentence that says so.
/// Others are no news: Kubernetes injects some, such as `SPARK_OFFSET_SYNC_PORT`.
pub fn near_misses(command: &Command, variables: impl Iterator<Item = String>) -> Vec<String> {
    let arguments = command.get_subcommands().chain([command]).flat_map(Command::get_arguments);
    let known: Vec<_> = arguments.filter_map(|argument| argument.get_env()?.to_str()).collect();
    let misses = variables.filter(|name| !known.contains(&name.as_str())).filter_map(|name| {
        let plain = name.to_uppercase().replace('-', "_");
        let distance = |known: &str| strsim::damerau_levenshtein(&plain, known);
        let meant = known.iter().copied().min_by_key(|known| distance(known))?;
        // Two edits would turn one short word into any other.
        let tolerance = if meant.len() - PREFIX.len() > 6 { 2 } else { 1 };
        let is_key = name.starts_with(&format!("{PREFIX}_"));
        (distance(meant) <= tolerance && !is_key)
            .then(|| format!("the variable {name} is ignored. Did you mean {meant}"))
    });
    misses.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_noted_and_what_kubernetes_injects_is_not() {
        let flag = |name: &'static str| Arg::new(name).env(name);
        let command = Command::new("it")
            .arg(flag("SPARK_OFFSET_SYNC_DRY_RUN"))
            .arg(flag("SPARK_OFFSET_SYNC_FORMAT"));
        let names = [
            "SPARK_OFFSET_SYNC_DRYRUN",
            "SPARK_OFFSETS_SYNC_DRY_RUN",
            "SPARK_OFFSET_SYNC_DRY_RUN",
            "SPARK_OFFSET_SYNC_PORT",
            "SPARK_OFFSET_SYNC_SERVICE_HOST",
            "SPARK_HOME",
        ];
        let misses = near_misses(&command, names.map(String::from).into_iter());
        assert_eq!(misses.len(), 2, "{misses:?}");
        assert!(misses.iter().all(|miss| miss.ends_with("Did you mean SPARK_OFFSET_SYNC_DRY_RUN")));
    }
}
