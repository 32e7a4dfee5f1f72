//! The subcommands. Results go to standard output; progress and warnings to standard error.

mod ci;
mod client;
mod commands;
mod files;
mod offline;
mod offline_query;
mod output;
mod remote;
#[cfg_attr(not(feature = "server"), path = "no_server.rs")]
mod server;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::commands::{
    compare, gate, inspect, ledger, project, release, report, rules, run, skips, subscription,
    support, token, upload,
};
use crate::clock::Clock;

const EXAMPLES: &str = "Examples:
  onpar serve --demo
  onpar upload results/ --project torch --platform rocm/mi350
  onpar compare cuda.xml rocm.xml

Exit codes: 0 done, 1 a gate failed, 2 bad input or usage, 3 the server could not be reached.";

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
    Summary(run::Summary),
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
    Prune(project::Prune),
    /// Check that the server and its database answer
    #[command(after_help = "Example:\n  onpar health --url https://onpar.example.com")]
    Health(client::Server),
    /// Print completions for a shell
    #[command(
        after_help = "Example:\n  onpar completions bash > ~/.local/share/bash-completion/completions/onpar"
    )]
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
            Self::Health(server) => server.check_health().and_then(|()| output::print("ok")),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "onpar", &mut script);
                output::write_out(|out| out.write_all(&script))
            }
        }
    }
}

/// Treats an empty variable as unset, since CI systems leave unused variables empty.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty =
        |name: &std::ffi::OsStr| std::env::var_os(name).is_some_and(|value| value.is_empty());
    let flag = |flag: clap::Arg| {
        if flag.get_env().is_some_and(is_empty) {
            flag.env(None)
        } else {
            flag
        }
    };
    command
        .mut_args(flag)
        .mut_subcommands(without_empty_variables)
}

pub fn run() -> ExitCode {
    let cli = Cli::from_arg_matches(&without_empty_variables(Cli::command()).get_matches());
    let Err(error) = cli
        .unwrap_or_else(|error| error.exit())
        .command
        .run(Clock::from_environment())
    else {
        return ExitCode::SUCCESS;
    };
    if error.is::<gate::Failed>() {
        return ExitCode::from(1);
    }
    eprintln!("error: {error:#}");
    ExitCode::from(if error.is::<client::Unreachable>() {
        3
    } else {
        2
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }

    fn assert_has_examples(command: &clap::Command, path: &str) {
        let help = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        let examples = regex::regex!(r"(?m)^  (?:\S*=\S* |export \w+=\$\()?(onpar [^>)\n]*)")
            .captures_iter(&help);
        let examples: Vec<_> = examples.map(|found| found[1].to_owned()).collect();
        assert!(
            examples.iter().any(|example| example.starts_with(path)),
            "`{path} --help` has no example"
        );
        for example in examples {
            let words = regex::regex!(r#"'[^']*'|"[^"]*"|\S+"#).find_iter(&example);
            if let Err(error) =
                Cli::try_parse_from(words.map(|word| word.as_str().trim_matches(['\'', '"'])))
            {
                panic!("{example}: {error}");
            }
        }
        command
            .get_subcommands()
            .for_each(|below| assert_has_examples(below, &format!("{path} {}", below.get_name())));
    }

    #[test]
    #[cfg(feature = "server")]
    fn every_commands_help_has_an_example_that_parses() {
        assert_has_examples(&Cli::command(), "onpar");
    }
}
