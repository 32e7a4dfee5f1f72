//! The subcommands. Results go to standard output; progress and warnings to standard error.

mod cell;
mod ci;
mod client;
mod commands;
mod environment;
mod files;
mod offline;
mod offline_query;
mod output;
mod pack;
mod remote;
#[cfg_attr(not(feature = "server"), path = "no_server.rs")]
mod server;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::commands::{
    compare, gate, inspect, ledger, project, prune, release, report, rules, run, skips,
    subscription, summary, support, token, upload,
};
use self::environment::ignore_empty_variables;
use crate::clock::Clock;

const EXAMPLES: &str = "Examples:
  onpar serve --demo
  onpar upload results/ --project torch --platform rocm/mi350
  onpar compare cuda.xml rocm.xml

Exit codes: 0 done, 1 a gate did not pass, 2 bad input or usage, 3 the server is down or failed.";

const EXIT_GATE_FAILED: u8 = 1;
const EXIT_BAD_INPUT: u8 = 2;
const EXIT_SERVER_FAILED: u8 = 3;

#[derive(Parser)]
#[command(name = "onpar", version, about, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Server(server::Command),
    Upload(Box<upload::Upload>),
    Inspect(inspect::Inspect),
    Compare(compare::Compare),
    Gate(gate::Gate),
    Summary(summary::Summary),
    Support(support::Support),
    Report(report::Report),
    /// Check, preview, push and pull the rules file
    #[command(
        subcommand,
        after_help = "Example:\n  onpar rules preview onpar.toml --project torch"
    )]
    Rules(rules::Command),
    /// Work with the lists in which a project disables tests
    #[command(subcommand, after_help = "Example:\n  onpar skips show skips.txt")]
    Skips(skips::Command),
    /// List open gaps, their reasons, and what needs attention
    #[command(
        subcommand,
        after_help = "Example:\n  onpar ledger reasons --project torch"
    )]
    Ledger(ledger::Command),
    /// Freeze a commit's numbers for release notes
    #[command(
        subcommand,
        after_help = "Example:\n  onpar release create v2.9 --project torch"
    )]
    Release(release::Command),
    /// List runs, say why a number moved, accept a run or void an upload
    #[command(
        subcommand,
        after_help = "Example:\n  onpar run list --incomplete --project torch"
    )]
    Run(run::Command),
    /// Create projects, and change their settings, baseline and platforms
    #[command(
        subcommand,
        after_help = "Example:\n  onpar project create torch --baseline cuda/h100"
    )]
    Project(project::Command),
    /// Create, list and revoke a project's tokens
    #[command(
        subcommand,
        after_help = "Example:\n  onpar token create ci --scope upload --project torch"
    )]
    Token(token::Command),
    /// Have events sent to a webhook, to Slack or by email; needs the admin token
    #[command(
        subcommand,
        after_help = "Example:\n  onpar subscription add email math@example.com --project torch"
    )]
    Subscription(subscription::Command),
    Prune(prune::Prune),
    /// Check that the server and its database answer
    #[command(after_help = "Example:\n  onpar health --url https://onpar.example.com")]
    Health(client::Server),
    /// Print completions for a shell
    #[command(after_help = "Example:\n  onpar completions bash > \
                      ~/.local/share/bash-completion/completions/onpar")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self, clock: Clock) -> anyhow::Result<()> {
        match self {
            Self::Server(command) => command.run(clock),
            Self::Upload(command) => command.run(clock.now()),
            Self::Inspect(command) => command.run(),
            Self::Compare(command) => command.run(clock.now()),
            Self::Gate(command) => command.run(clock.now().date()),
            Self::Summary(command) => command.run(),
            Self::Support(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Subscription(command) => command.run(),
            Self::Rules(command) => command.run(clock.now().date()),
            Self::Skips(command) => command.run(clock.now().date()),
            Self::Ledger(command) => command.run(),
            Self::Release(command) => command.run(),
            Self::Run(command) => command.run(),
            Self::Project(command) => command.run(),
            Self::Token(command) => command.run(),
            Self::Prune(command) => command.run(),
            Self::Health(server) => {
                server.check_health()?;
                output::print("ok")
            }
            Self::Completions { shell } => print_completions(shell),
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // clap panics if a write fails, as on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "onpar", &mut script);
    output::write_out(|out| out.write_all(&script))
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let matches = ignore_empty_variables(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());

    let Err(error) = cli.command.run(Clock::from_environment()) else {
        return ExitCode::SUCCESS;
    };
    // The gate has printed its objections already.
    if error.is::<gate::Failed>() {
        return ExitCode::from(EXIT_GATE_FAILED);
    }

    eprintln!("error: {error:#}");
    if error.is::<client::Unreachable>() || error.is::<client::ServerFault>() {
        ExitCode::from(EXIT_SERVER_FAILED)
    } else {
        ExitCode::from(EXIT_BAD_INPUT)
    }
}

#[cfg(test)]
mod tests {
    use regex::regex;

    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }

    /// Returns the `onpar` commands in a help text, without the shell syntax around them.
    fn examples_in(help: &str) -> Vec<String> {
        regex!(r"(?m)^  (?:\S*=\S* |export \w+=\$\()?(onpar [^>)\n]*)")
            .captures_iter(help)
            .map(|captures| captures[1].to_owned())
            .collect()
    }

    /// Splits a command into words, as a shell would.
    fn shell_words(line: &str) -> impl Iterator<Item = &str> {
        regex!(r#"'[^']*'|"[^"]*"|\S+"#)
            .find_iter(line)
            .map(|word| word.as_str().trim_matches(['\'', '"']))
    }

    fn assert_has_examples(command: &clap::Command, full_name: &str) {
        let help = command.get_after_help().cloned().unwrap_or_default();
        let examples = examples_in(&help.to_string());
        assert!(
            examples
                .iter()
                .any(|example| example.starts_with(full_name)),
            "`{full_name} --help` has no example"
        );

        for example in examples {
            if let Err(error) = Cli::try_parse_from(shell_words(&example)) {
                panic!("{example}: {error}");
            }
        }

        for subcommand in command.get_subcommands() {
            let full_name = format!("{full_name} {}", subcommand.get_name());
            assert_has_examples(subcommand, &full_name);
        }
    }

    #[test]
    #[cfg(feature = "server")]
    fn every_commands_help_has_an_example_that_parses() {
        assert_has_examples(&Cli::command(), "onpar");
    }
}
