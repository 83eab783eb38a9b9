//! The project's own tasks: `cargo xtask --help`.

mod codegen;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Generate the tree walker and the `ast` bridge from the schema
    Codegen {
        /// Write nothing, and fail if a generated file is out of date
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    match Task::parse() {
        Task::Codegen { check } => codegen::run(&shell, check),
    }
}
