//! The `aioum` command. It parses and prints; the libraries do the work.

mod args;
mod commands;
mod context;
mod failure;
mod logging;
mod output;
mod signals;

use std::{env, process::ExitCode};

use clap::{ArgAction, Parser, error::ErrorKind};

use crate::{args::NetworkArgs, commands::Command, output::Output};
pub(crate) use crate::{
    context::Context,
    failure::{Failure, Kind, Result},
};

/// The system's gives a large body's pages back after each call, and faults them in for the next.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Pay per call, sell tools, and take part in staking, disputes and governance.
#[derive(Debug, Parser)]
#[command(name = "aioum", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    network: NetworkArgs,
    /// Print the result, or the error, as one JSON value
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Log more to standard error; repeat for more still
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

fn main() -> ExitCode {
    let (out, outcome) = match Cli::try_parse() {
        Ok(cli) => (Output::new(cli.json), run(cli)),
        Err(error) => (Output::new(env::args_os().any(|word| word == "--json")), usage(&error)),
    };
    outcome.map_or_else(|failure| out.fail(&failure), |()| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> Result {
    logging::start(cli.verbose.saturating_add(cli.command.is_service().into()), cli.json)?;
    aioum_serve::raise_descriptor_limit();
    let context = Context::new(cli.network, Output::new(cli.json));
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(cli.command.run(&context));
    // A thread that still waits for the terminal must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn usage(error: &clap::Error) -> Result {
    match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => error.exit(),
        _ => Err(Failure::from_clap(error)),
    }
}
