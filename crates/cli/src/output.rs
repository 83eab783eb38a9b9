//! Standard output, reserved for the command's own output.

use std::io::IsTerminal;

use anstream::{AutoStream, ColorChoice};
use pyo3::exceptions::PyBrokenPipeError;
use pyo3::prelude::*;
use terminal_size::{Width, terminal_size_of};

use crate::failure::Failure;

const STDOUT: i32 = 1;
const STDERR: i32 = 2;

pub struct Output<'py> {
    os: Bound<'py, PyModule>,
    descriptor: i32,
    has_colour: bool,
    columns: Option<usize>,
    has_reader: bool,
}

impl<'py> Output<'py> {
    /// Takes over standard output, and redirects everyone else's to standard error. The file descriptor is
    /// redirected too, which covers native code, child processes and exit handlers.
    pub fn take(py: Python<'py>) -> PyResult<Self> {
        let stdout = std::io::stdout();
        let has_colour = stdout.is_terminal() && AutoStream::choice(&stdout) != ColorChoice::Never;
        let columns = terminal_size_of(&stdout).map(|(Width(columns), _)| columns.into());
        let (os, sys) = (py.import("os")?, py.import("sys")?);
        let descriptor = os.call_method1("dup", (STDOUT,))?.extract()?;
        os.call_method1("dup2", (STDERR, STDOUT))?;
        sys.setattr("stdout", sys.getattr("stderr")?)?;
        Ok(Self { os, descriptor, has_colour, columns, has_reader: true })
    }

    /// Puts the descriptor back, for another `Output` to take.
    pub fn give_back(self) -> PyResult<()> {
        self.os.call_method1("dup2", (self.descriptor, STDOUT)).map(drop)
    }

    /// The terminal's width; `None` for a file or a pipe.
    pub fn columns(&self) -> Option<usize> {
        self.columns
    }

    /// Prints the text and a newline. A closed pipe is ignored, so that it does not change the exit status.
    pub fn line(&mut self, text: impl AsRef<str>) -> Result<(), Failure> {
        let mut text = format!("{}\n", text.as_ref());
        if !self.has_colour {
            text = anstream::adapter::strip_str(&text).to_string();
        }
        let py = self.os.py();
        py.check_signals()?;
        let mut rest = text.as_bytes();
        while self.has_reader && !rest.is_empty() {
            match self.os.call_method1("write", (self.descriptor, rest)) {
                Ok(written) => rest = &rest[written.extract()?..],
                Err(error) if error.is_instance_of::<PyBrokenPipeError>(py) => self.has_reader = false,
                Err(error) => return Err(Failure::during(py, "cannot write to standard output", error)),
            }
        }
        Ok(())
    }
}
