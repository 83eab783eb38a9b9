//! The project's own tasks: `cargo xtask --help`.

mod bench;
mod codegen;
mod compat;
mod dist;
mod lint;
mod project;
mod python;
mod test;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every test: Rust, doctests, generated code, stubs, Python and the manual's examples
    Test(test::Options),
    /// Run rustfmt, clippy, rustdoc, ruff and mypy
    Lint(python::PythonOption),
    /// Run the last release's manual examples, and open its stored files
    Compat(compat::Options),
    /// Measure speed and memory beside the peers
    Bench(bench::Options),
    /// Build the wheel, the sdist and the crates, and try every way of installing
    Dist(dist::Options),
    /// Generate the tree walker and the `ast` bridge from the schema
    Codegen {
        /// Write nothing, and fail if a generated file is out of date
        #[arg(long)]
        check: bool,
    },
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Test(options) => test::run(&options),
        Task::Lint(python) => lint::run(&python),
        Task::Compat(options) => compat::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Codegen { check } => codegen::run(&project::shell()?, check),
    }
}

fn main() -> ExitCode {
    let Err(error) = run(Task::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
