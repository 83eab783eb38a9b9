//! Why a command could not do its job, in one line.

use std::io::Write;

use anstyle::Style;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::text::{FAULT, UNKNOWN, cut, escape, lossy};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Explained(String),
    #[error(transparent)]
    Python(#[from] PyErr),
}

impl Failure {
    /// Wraps a Python error with what was being done. An interrupt is passed on unchanged.
    pub fn during(py: Python<'_>, doing: impl AsRef<str>, error: PyErr) -> Self {
        if error.is_instance_of::<PyKeyboardInterrupt>(py) {
            return Self::Python(error);
        }
        Self::Explained(format!("{}: {}", doing.as_ref(), summary(py, &error)))
    }

    /// Prints the message and gives the exit status.
    pub fn report(self, py: Python<'_>) -> u8 {
        let message = match self {
            Self::Python(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => return 130,
            Self::Python(error) => summary(py, &error),
            Self::Explained(message) => message,
        };
        print_error(&message);
        2
    }
}

/// Prints an error on one line.
pub fn print_error(message: &str) {
    tell(FAULT, "error", message);
}

/// Prints a warning on one line.
pub fn warn(message: &str) {
    tell(UNKNOWN, "warning", message);
}

fn tell(style: Style, label: &str, message: &str) {
    // Ignore failure: the pipe is closed, so there is nowhere to report it.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", escape(message));
}

/// The last line of a traceback, such as `KeyError: 'a'`.
pub fn summary(py: Python<'_>, error: &PyErr) -> String {
    let class = error.get_type(py).name().map_or_else(|_| "error".into(), |name| lossy(&name));
    match error.value(py).str().map(|message| lossy(&message)) {
        Ok(message) if !message.is_empty() => {
            format!("{class}: {}", cut(&message.split_whitespace().collect::<Vec<_>>().join(" "), 400))
        }
        _ => class,
    }
}
