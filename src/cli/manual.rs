//! `manual`, for packagers: man pages and shell completions, from the command line's definition.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use clap::{Args, Command};
use clap_complete::{Generator, Shell};

use crate::problem::Problem;

const NAME: &str = env!("CARGO_PKG_NAME");

#[derive(Args)]
pub struct Arguments {
    /// A folder that is laid out like /usr/share
    share: PathBuf,
}

pub fn run(Arguments { share }: Arguments, program: &Command) -> Result<ExitCode, Problem> {
    write(&share, without_hidden_subcommands(program)).map_err(|error| {
        let what = format!("cannot write to {}: {error}", share.display());
        Problem::configuration(what, "Give a folder that this user may write to")
    })?;
    Ok(ExitCode::SUCCESS)
}

fn write(share: &Path, mut program: Command) -> io::Result<()> {
    let folder = |name| {
        let folder = share.join(name);
        fs::create_dir_all(&folder).map(|()| folder)
    };
    clap_mangen::generate_to(program.clone(), folder("man/man1")?)?;
    program.build();
    for (shell, place, file) in [
        (Shell::Bash, "bash-completion/completions", NAME.to_owned()),
        (Shell::Zsh, "zsh/vendor-completions", format!("_{NAME}")),
        (Shell::Fish, "fish/vendor_completions.d", format!("{NAME}.fish")),
    ] {
        fs::write(folder(place)?.join(file), completions(shell, &program)?)?;
    }
    Ok(())
}

fn completions(shell: Shell, program: &Command) -> io::Result<String> {
    let mut script = Vec::new();
    shell.try_generate(program, &mut script)?;
    // For bash, clap_complete 4.6 spells a name with dashes in two ways, and then completes no flag.
    let (one, other) = (NAME.replace('-', "__subcmd__"), NAME.replace('-', "__"));
    Ok(String::from_utf8_lossy(&script).replace(&one, &other))
}

/// Completions would offer them, and clap has no way to remove one.
fn without_hidden_subcommands(program: &Command) -> Command {
    Command::new(NAME)
        .bin_name(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about(program.get_about().cloned().unwrap_or_default())
        .long_about(program.get_long_about().cloned().unwrap_or_default())
        .after_long_help(program.get_after_long_help().cloned().unwrap_or_default())
        .args(program.get_arguments().cloned())
        .subcommand_required(true)
        .subcommands(program.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}
