//! Takes the place of the module `server` in a build without that feature.
//!
//! Its one command accepts any arguments, and says how to get the real ones.

use crate::clock::Clock;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Not in this build, which is the client alone
    #[command(visible_aliases = ["backup", "restore"], disable_help_flag = true)]
    Serve {
        #[arg(allow_hyphen_values = true)]
        ignored: Vec<String>,
    },
}

impl Command {
    pub fn run(self, _clock: Clock) -> anyhow::Result<()> {
        anyhow::bail!(
            "this onpar is the client alone, without `serve`, `backup` and `restore`; \
             for those, install the package `onpar`, or build it without --no-default-features"
        )
    }
}
