//! Where the project is, and what it needs from the machine.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::Shell;

/// The root of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// A shell at the root of the workspace.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// Fails, naming `what`, unless `command --version` succeeds.
pub fn require(sh: &Shell, command: &[&str], what: &str) -> Result<()> {
    sh.cmd(command[0])
        .args(&command[1..])
        .arg("--version")
        .quiet()
        .ignore_stdout()
        .ignore_stderr()
        .run()
        .with_context(|| format!("missing prerequisite: {what}"))
}

/// Announces a step.
pub fn step(title: &str) {
    eprintln!("\n== {title}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_is_named() {
        let error = require(&shell().unwrap(), &["no-such-program"], "a frobnicator").unwrap_err();
        assert_eq!(error.to_string(), "missing prerequisite: a frobnicator");
    }
}
