//! `cargo xtask compat`: the last release's manual examples still run, and its stored files still open.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::project::{require, root, shell, step};
use crate::python::PythonOption;

/// The commit of the last release.
const RELEASED: &str = "5e52b55";

/// The release's own tests of its examples, by the dependency group that they need.
const EXAMPLE_TESTS: [(&str, &[&str]); 2] = [
    ("test", &["tests/python/test_docs.py", "tests/python/test_examples.py"]),
    ("libraries", &["tests/libraries/test_integration_examples.py"]),
];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    python: PythonOption,
    /// The commit to compare with
    #[arg(long, value_name = "COMMIT", default_value = RELEASED)]
    against: String,
}

pub fn run(options: &Options) -> Result<()> {
    let sh = shell()?;
    let interpreter = options.python.find()?;
    let released = export(&sh, &options.against)?;

    // One example lists files by the fingerprint's prefix, which any release may change.
    let page = released.join("docs/integrations.md");
    sh.write_file(&page, sh.read_file(&page)?.replace("\"ls2-*\"", "\"ls*-*\""))?;

    step("The released stored files");
    let venv = interpreter.venv_with_package(&sh, "test")?;
    venv.python(&sh, ["xtask/open_stored_files.py"]).arg(&released).run()?;

    for (group, tests) in EXAMPLE_TESTS {
        step(&format!("The released examples that need the `{group}` group"));
        let venv = interpreter.venv_with_package(&sh, group)?;
        let _in_release = sh.push_dir(&released);
        venv.python(&sh, ["-m", "pytest", "--quiet"]).args(tests).run()?;
    }
    eprintln!("\nCompatible with {}", options.against);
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
