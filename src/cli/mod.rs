//! The command line: one file for each command.

mod cat;
mod common;
mod duckdb;
mod import;
mod index;
mod info;
mod logging;
mod mount;
mod mount_options;
mod splits;
mod table;
mod verify;
mod view_args;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::engine::guarded;
use crate::error::{ErrorKind, Result};

/// Mount a Zebra or text table, and read each of its record-based splits as a file
#[derive(Parser)]
#[command(name = "splitfs", version, max_term_width = 120)]
struct Cli {
    /// Log more; twice for debugging
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the splits of a table as files in a directory
    Mount(mount::Args),
    /// End a mount, even one whose daemon has died
    #[command(visible_alias = "umount")]
    Unmount {
        /// Where the table is mounted
        mountpoint: PathBuf,
    },
    /// Write a table's rows, or some of its splits, without a mount
    Cat(cat::Args),
    /// Show how a table is cut
    Splits(splits::Args),
    /// Describe a table: its kind, schema, column groups, parts and order
    Info(info::Args),
    /// Compute and save the sizes and seek points that a mount will need
    Index(index::Args),
    /// Read everything, and list each damaged file, block and row range
    Verify(verify::Args),
    /// Write text, JSON Lines or another table as a new Zebra table
    Import(import::Args),
    /// Print a completion script
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
}

/// The definition of the command line, from which the man pages are made.
#[must_use]
pub fn command() -> clap::Command {
    Cli::command()
}

fn run(cli: Cli, arguments: &[OsString]) -> Result<()> {
    match cli.command {
        Command::Mount(args) => mount::run(&args.with_option_list(arguments)?),
        Command::Unmount { mountpoint } => {
            if !crate::mount::unmount(&mountpoint)? {
                log::warn!(
                    "{} was in use; it is unmounted, and its daemon ends with its last reader",
                    mountpoint.display()
                );
            }
            Ok(())
        }
        Command::Cat(args) => cat::run(&args),
        Command::Splits(args) => splits::run(&args),
        Command::Info(args) => info::run(&args),
        Command::Index(args) => index::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Import(args) => import::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "splitfs", &mut script);
            common::print(&script)
        }
    }
}

/// Runs the command in `arguments`, of which the first is the program's name.
/// The status is 0 if it is done, 1 if it failed, and 2 if the call was wrong.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let arguments = mount_options::as_command(arguments.into_iter().collect());
    let cli = Cli::parse_from(&arguments);
    logging::start(cli.verbose);
    crate::sys::signals::survive_file_size_limit();
    let Err(error) = guarded(|| run(cli, &arguments)) else { return ExitCode::SUCCESS };
    // Whoever closed the pipe has all that they want.
    if error.kind() == ErrorKind::Io(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    logging::report(&error);
    ExitCode::from(if error.kind() == ErrorKind::Usage { 2 } else { 1 })
}
