//! `cargo xtask bench`: livescope beside its peers. The measurements are in `xtask/bench`.

use anyhow::{Result, ensure};

use crate::project::{shell, step};
use crate::python::PythonOption;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    python: PythonOption,
    /// The rows to measure, such as resolve or growth; all of them by default
    rows: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "missing prerequisite: Linux, for Triton and the memory figures");
    let sh = shell()?;
    let interpreter = options.python.find()?;
    let target_dir = interpreter.folder().join("extension");

    step("The peers");
    let venv = interpreter.venv_for(&sh, "bench")?;

    step("A release build");
    venv.install_package(&sh, "release", &target_dir)?;

    step("Measurements");
    Ok(venv.python(&sh, ["xtask/bench/report.py"]).args(&options.rows).quiet().run()?)
}
