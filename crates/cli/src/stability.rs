//! `livescope fingerprint --check-stable`.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io};

use pyo3::prelude::*;

use crate::failure::{Failure, warn};

/// One fresh process saves the target's manifest, and a second compares its own against it. Returns the exit
/// status. This process does not import the target, so both start from the same environment.
pub fn run(py: Python<'_>, target: &str, is_embedded: bool) -> Result<u8, Failure> {
    let launcher = launcher(py, is_embedded)?;
    let status = py.detach(|| {
        let folder = tempfile::tempdir()?;
        compare(&launcher, target, &folder.path().join("manifest.json"))
    });
    py.check_signals()?;
    match status.map_err(|error| Failure::Explained(format!("cannot start a new process: {error}")))? {
        Some(1) => {
            warn(&format!("{target} gets another key in each process, so a disk cache would always miss"));
            Ok(1)
        }
        Some(status @ (0 | 2 | 130)) => Ok(status as u8),
        _ => Err(Failure::Explained(format!("the process that keyed {target} ended abnormally"))),
    }
}

/// The program and arguments that start this command.
fn launcher(py: Python<'_>, is_embedded: bool) -> PyResult<Vec<OsString>> {
    if is_embedded {
        return Ok(vec![env::current_exe()?.into()]);
    }
    let sys = py.import("sys")?;
    let mut words = vec![sys.getattr("executable")?.extract()?];
    // `-O` changes the code that is keyed.
    let optimisation: usize = sys.getattr("flags")?.getattr("optimize")?.extract()?;
    words.extend(std::iter::repeat_n("-O", optimisation).chain(["-m", "livescope"]).map(OsString::from));
    Ok(words)
}

/// The exit status of the comparison, or that of the first process if it fails. `None` is a crash.
fn compare(launcher: &[OsString], target: &str, manifest: &Path) -> io::Result<Option<i32>> {
    let fingerprint = |option| {
        let mut command = Command::new(&launcher[0]);
        command.args(&launcher[1..]).args(["fingerprint", option]).arg(manifest).args(["--", target]);
        command.stdin(Stdio::null());
        command
    };
    // What the target prints, and any warning, is shown once: by the second process.
    let first = fingerprint("--manifest").output()?;
    if !first.status.success() {
        io::stderr().write_all(&first.stderr)?;
        return Ok(first.status.code().filter(|&status| status != 1));
    }
    Ok(fingerprint("--against").status()?.code())
}
