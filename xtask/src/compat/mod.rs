//! `cargo xtask compat`: a program written against the last release still works with today's tree.

mod python;
mod rust;
mod rustdoc;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::project::{require, root, shell};
use crate::python::PythonOption;

/// The commit of the last release.
const RELEASED: &str = "857c740";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    python: PythonOption,
    /// The commit to compare with
    #[arg(long, value_name = "COMMIT", default_value = RELEASED)]
    against: String,
    /// What to compare; all by default
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// The crates' items and features, with cargo-semver-checks
    Rust,
    /// The Python package's names and signatures, with griffe
    Python,
    /// The released manual's examples, run on today's package
    Examples,
}

pub fn run(options: &Options) -> Result<()> {
    let sh = shell()?;
    let interpreter = options.python.find()?;
    let venv = interpreter.venv_for(&sh, "compat")?;
    let released = export(&sh, &options.against)?;
    let parts = if options.parts.is_empty() { Part::value_variants() } else { &options.parts };
    for part in parts {
        match part {
            Part::Rust => rust::compare(&sh, &interpreter, &venv, &released),
            Part::Python => python::compare_names(&sh, &venv, &released),
            Part::Examples => python::run_examples(&sh, &interpreter, &venv, &released),
        }?;
    }
    eprintln!("\nCompatible with {}: {parts:?}", options.against);
    Ok(())
}

/// Writes a commit's files to a folder of their own, and returns it.
fn export(sh: &Shell, commit: &str) -> Result<PathBuf> {
    require(sh, &["git"], "git")?;
    let hash = cmd!(sh, "git rev-list --max-count=1 {commit} --")
        .read()
        .with_context(|| format!("{commit} is not in this clone's history (try git fetch --unshallow)"))?;
    let folder = root().join("target/compat").join(&hash);
    let archive = cmd!(sh, "git archive {hash}").output()?.stdout;
    sh.create_dir(&folder)?;
    cmd!(sh, "tar -x -C {folder}").stdin(archive).run()?;
    Ok(folder)
}
