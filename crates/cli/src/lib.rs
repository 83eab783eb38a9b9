//! The `livescope` command. The binary, the console script and `python -m livescope` all run this code.
//!
//! ```
//! use pyo3::Python;
//!
//! Python::initialize();
//! let arguments = ["signature", "textwrap:indent"].map(Into::into).to_vec();
//! assert_eq!(Python::attach(|py| livescope_cli::run(py, arguments)), 0);
//! ```

mod arguments;
mod cache;
mod convert;
mod deps;
mod failure;
mod fingerprint;
mod nearest;
mod output;
mod resolve;
mod signature;
mod stability;
mod target;
mod text;
mod values;

use std::ffi::OsString;

use clap::Parser;
use pyo3::prelude::*;

use arguments::Command;
use failure::Failure;
use output::Output;
use target::Target;

/// The result of a command that did not fail.
enum Verdict {
    Clean,
    /// `--check` found a fault, or `--against` a change.
    Found,
}

/// Runs the command on `arguments`, which leave out the program's name, and gives its exit status.
///
/// Call it once, as the process's main job. It imports the target, changes `sys.path` and `sys.argv`, and
/// permanently redirects all other standard output to standard error.
pub fn run(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    main(py, arguments, false)
}

/// Like [`run`], for a program that embeds Python and is not the `livescope` Python package.
///
/// If the target imports that package, the command is handed to it: only that copy of livescope knows the
/// wrappers that the target registered.
#[doc(hidden)]
pub fn run_embedded(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    main(py, arguments, true)
}

fn main(py: Python<'_>, arguments: Vec<OsString>, is_embedded: bool) -> u8 {
    let argv = [vec!["livescope".into()], arguments].concat();
    let command = match Command::try_parse_from(&argv) {
        Ok(command) => command,
        Err(usage) => {
            // Ignore failure: the pipe is closed, so there is nowhere to report it.
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    let status = match &command {
        Command::Fingerprint(options) if options.check_stable => {
            stability::run(py, command.target(), is_embedded)
        }
        Command::Cache(options) => cache::run(py, options),
        _ => load_and_run(py, &command, is_embedded.then_some(argv)),
    };
    status.unwrap_or_else(|failure| failure.report(py))
}

fn load_and_run(py: Python<'_>, command: &Command, handover: Option<Vec<OsString>>) -> Result<u8, Failure> {
    let mut output = Output::take(py)?;
    let target = Target::load(py, command.target())?;
    if let Some(argv) = handover
        && let Some(package) = target::loaded(py, "livescope._native.command")?
    {
        output.give_back()?;
        py.import("sys")?.setattr("argv", argv)?;
        return Ok(package.call_method0("main")?.extract()?);
    }
    let verdict = match command {
        Command::Resolve(options) => resolve::run(&target, options, &mut output),
        Command::Signature(options) => signature::run(&target, options, &mut output),
        Command::Convert(options) => convert::run(&target, options, &mut output),
        Command::Deps(options) => deps::run(&target, options, &mut output),
        Command::Fingerprint(options) => fingerprint::run(&target, options, &mut output),
        Command::Cache(_) => unreachable!("it has no target to load"),
    };
    Ok(match verdict? {
        Verdict::Clean => 0,
        Verdict::Found => 1,
    })
}
